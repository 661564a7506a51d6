"""The handling of text that every front end needs."""

from patchlab.evidence.printable import escaped
from patchlab.settings.values import format_size, is_enabled

__all__ = ["escaped", "format_size", "is_enabled"]
