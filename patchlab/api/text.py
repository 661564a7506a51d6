"""The handling of text that every front end needs."""

from patchlab.evidence.columns import alike, remark, side_by_side
from patchlab.evidence.printable import escaped
from patchlab.evidence.report import TITLES
from patchlab.settings.values import format_size, is_enabled

__all__ = ["TITLES", "alike", "escaped", "format_size", "is_enabled", "remark", "side_by_side"]
