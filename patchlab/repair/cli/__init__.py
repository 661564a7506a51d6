"""The `patchlab-repair` command."""
