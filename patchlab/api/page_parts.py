"""What a front end needs in order to show a report or a tool's screen within a page of its own."""

from patchlab.evidence.pages import as_html, report_style
from patchlab.sandbox.terminal import DETACHED_SIZE

__all__ = ["DETACHED_SIZE", "as_html", "report_style"]
