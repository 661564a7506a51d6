"""Removing labs, and whatever no lab owns, without losing work."""
