"""The commands that save, restore and clear the chat's state. None changes a file, or rewrites the transcript."""

import msgspec

from patchlab.errors import UsageError
from patchlab.repair.chat.conversation import Chat, Command
from patchlab.repair.chat.metrics import overview
from patchlab.repair.terminal import say


def checkpoint(chat: Chat, label: str) -> None:
    """/checkpoint [LABEL]  Save the mode, settings, plan, feedback and tasks."""
    number = len(chat.transcript.of_kind("checkpoint")) + 1
    # A diff's approval, and whether it is applied, are facts that going back must not undo.
    state = {name: value for name, value in msgspec.to_builtins(chat.state).items() if name != "candidate"}
    chat.note("checkpoint", number=number, label=label, state=state)
    say(f"Checkpoint {number}.")


def checkpoints(chat: Chat, _: str) -> None:
    """/checkpoints  List them."""
    saved = chat.transcript.of_kind("checkpoint")
    say(*[f"{one['number']}  {one['time'][11:19]}  {one['label']}".rstrip() for one in saved] or ["There are none."])


def restore(chat: Chat, name: str) -> None:
    """/restore NUMBER|LABEL  Go back to one."""
    found = [
        one for one in chat.transcript.of_kind("checkpoint") if name and name in (str(one["number"]), one["label"])
    ]
    if not found:
        raise UsageError(f"There is no checkpoint '{name}'.", "/checkpoints lists them.")
    chat.note("restored", number=found[-1]["number"], changes=found[-1]["state"])
    say(f"Back at checkpoint {found[-1]['number']}. The files are unchanged.")


def compact(chat: Chat, note: str) -> None:
    """/compact [NOTE]  Put a summary in the place of the list of tasks."""
    summary = overview(chat.transcript)
    chat.note("compacted", note=note, summary=summary, changes={"history": []})
    say(summary)


def clear(chat: Chat, _: str) -> None:
    """/clear  Forget the tasks and the last run. The transcript keeps them."""
    chat.note("cleared", changes={"history": [], "pending": None, "candidate": None})
    say("Cleared.")


COMMANDS: dict[str, Command] = {one.__name__: one for one in (checkpoint, checkpoints, restore, compact, clear)}
