"""The chat shell."""
