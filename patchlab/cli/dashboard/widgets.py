"""The dashboard's own widgets."""

from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import VerticalScroll
from textual.events import Paste
from textual.screen import ModalScreen
from textual.widgets import Input, Static

from patchlab.api.text import escaped


class TaskBox(Input):
    def on_paste(self, event: Paste) -> None:
        """Textual would keep only the first line."""
        event.prevent_default().stop()
        self.replace(" ".join(event.text.splitlines()), *self.selection)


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
