"""The runtimes, which propose edits. See `interface.py`."""
