"""Bringing a lab's work into the user's repositories, and taking it back."""
