"""Patchlab. The names in `__all__` are its whole Python API; programs use the commands and `--json`."""

__all__ = ["__version__"]

__version__ = "0.1.0"
