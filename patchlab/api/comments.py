"""Comments on lines of a lab's work. They are kept until they are sent to its tool, as one message."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from patchlab.api import views
from patchlab.api.activity import send_message
from patchlab.api.jobs import Job
from patchlab.context import Context
from patchlab.errors import UsageError
from patchlab.evidence.printable import escaped
from patchlab.labs.lab import Lab as StoredLab
from patchlab.labs.sending import checked_message
from patchlab.records import comments
from patchlab.records.comments import Comment as Comment
from patchlab.records.comments import ReviewNotes

if TYPE_CHECKING:
    from patchlab.api.lab import Lab

_QUOTE_LENGTH = 200


class Comments:
    def __init__(self, lab: "Lab") -> None:
        self._lab = lab

    def drafts(self) -> list[Comment]:
        with self._lab._open() as lab:
            return sorted(comments.load(lab.folder).comments, key=lambda one: one.place)

    def save(self, comment: Comment) -> None:
        """It takes the place of the one on the same line. With no text, it only removes that."""
        with self._lab._open() as lab, _editing(lab) as notes:
            others = [one for one in notes.comments if one.place != comment.place]
            notes.comments = [*others, comment] if comment.text.strip() else others

    def send(self, note: str = "") -> Job[views.SendResult]:
        """As `Lab.send` does in a conversation, with the note first. The drafts go only once the tool has them."""
        if not (drafts := self.drafts()) and not note.strip():
            raise UsageError("There is no comment to send.", "Write one first.")
        message = checked_message("\n\n".join(filter(None, [note.strip(), *_paragraphs(drafts)])))

        def run(context: Context) -> views.SendResult:
            result = send_message(lab := StoredLab(context, self._lab.id), message, conversation=True)
            with _editing(lab) as notes:
                notes.comments = [one for one in notes.comments if one not in drafts]
            return result

        return Job(self._lab._client._context(), run)

    def look_at(self, revision: int) -> int | None:
        """Note that the user has a revision before them. Returns the earlier one that they last looked at."""
        with self._lab._open() as lab, _editing(lab) as notes:
            notes.seen = sorted({*notes.seen, revision})[-2:]
            return max((one for one in notes.seen if one < revision), default=None)


@contextmanager
def _editing(lab: StoredLab) -> Iterator[ReviewNotes]:
    with lab.context.lock(lab.folder / "reviewing", f"saving comments on lab {lab.id}"):
        yield (notes := comments.load(lab.folder))
        comments.save(lab.folder, notes)


def _paragraphs(drafts: Sequence[Comment]) -> Iterator[str]:
    if drafts:
        yield "Address the review's comments"  # A session's first line can become a commit's subject.
    for one in drafts:
        where = f"line {one.line}" if one.side == "new" else f"line {one.line} before your change"
        yield f"{escaped(one.path)}, {where}:\n> {escaped(one.code.strip()[:_QUOTE_LENGTH])}\n{one.text.strip()}"
