"""Pushing a lab's work to remotes, and opening pull requests."""
