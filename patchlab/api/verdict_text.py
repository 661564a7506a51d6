"""What a front end needs in order to show a verification."""

from patchlab.evidence.columns import alike, remark, side_by_side
from patchlab.evidence.report import TITLES

__all__ = ["TITLES", "alike", "remark", "side_by_side"]
