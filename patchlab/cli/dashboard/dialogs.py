"""The dashboard's one dialog."""

from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Static

from patchlab.evidence.printable import escaped


class Dialog(ModalScreen[bool]):
    """Shows a text. With a question, it returns the answer."""

    DEFAULT_CSS = """
    Dialog { align: center middle; }
    Dialog > VerticalScroll {
        width: 90%; max-width: 110; height: auto; max-height: 90%; padding: 0 1; border: round $accent;
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [("y", "dismiss(True)"), ("n,escape,enter,q", "dismiss(False)")]

    def __init__(self, text: str, question: str = "") -> None:
        super().__init__()
        self.text, self.question = text, question

    def compose(self) -> ComposeResult:
        with VerticalScroll() as box:
            box.border_subtitle = f"{self.question} y/n" if self.question else "Enter to close"
            yield Static(Text(escaped(self.text.strip(), keep="\n")))
