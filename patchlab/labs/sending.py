"""Typing a message into a lab's running tool."""

import time
import unicodedata
from collections.abc import Callable
from contextlib import AbstractContextManager

from patchlab.errors import PatchlabError, UsageError
from patchlab.labs.activity import activity_of, has_prompt, has_tool_ended, observation_of
from patchlab.labs.lab import Lab
from patchlab.labs.watcher import watch_in_background
from patchlab.planning.request import PROMPT_BYTES
from patchlab.records import runs
from patchlab.records.lab import SandboxRecord
from patchlab.sandbox.terminal import PASTE_MODE, modes_after

_START_SECONDS = 60
_TERMINAL_SECONDS = 15
_TAKING_SECONDS = 4
_SUBMIT_ATTEMPTS = 4
_ENDING_SECONDS = 120
_KEY_SECONDS = 0.6  # A key that comes sooner after a paste, or after Escape, is taken for a part of that.
_DISMISS_SECONDS = 1.5


def checked_message(text: object) -> str:
    """A control character would be a key to the tool, or end the paste."""
    if not isinstance(text, str) or not text.strip():
        raise UsageError("The message is empty, or is not text.", "Give the tool something to do.")
    text = text.replace("\r\n", "\n").rstrip("\n")
    if found := next((one for one in text if unicodedata.category(one) in ("Cc", "Cs") and one not in "\n\t"), None):
        raise UsageError(
            f"The message holds {found!a}, which is not text.", "Remove it. `patchlab attach` presses keys."
        )
    if len(text.encode()) > PROMPT_BYTES:
        raise UsageError(f"The message is over {PROMPT_BYTES:,} bytes.", "Put the text in a file, and name that.")
    return text


def sending(lab: Lab) -> AbstractContextManager[None]:
    """Messages take turns, whether they are typed or resume the lab."""
    return lab.context.lock(lab.folder / "sending", f"sending a message to lab {lab.id}")


def send_to_running_tool(lab: Lab, text: str) -> bool:
    """False if no tool is running. Otherwise it returns once the tool is working on it, if the tool says so."""
    runs.require_finished(lab.context, lab.id)
    sandbox = lab.reload().sandbox
    if not (sandbox and _is_running(lab)):
        return False
    _require_terminal(lab, sandbox)
    if sandbox.state == "detached":
        watch_in_background(lab)
    if sandbox.signals and not _comes(lab, lambda: activity_of(lab) or not _is_running(lab), _START_SECONDS):
        raise PatchlabError(
            "tool_not_ready",
            f"{lab.options.tool} has not said that it is ready, so nothing was sent.",
            f"`patchlab attach {lab.id}` shows what it needs.",
        )
    if not _is_running(lab):
        return False
    if not _type(lab, sandbox, text):
        message = f"{lab.options.tool} has not begun a turn on the message. `patchlab attach {lab.id}` shows why."
        lab.context.warn("turn_not_begun", message)
    with lab.editing_if_free() as free:
        if free and not lab.task:
            lab.note_task(text)
    return True


def send_to_new_tool(lab: Lab, text: str) -> None:
    if not send_to_running_tool(lab, text):
        raise PatchlabError(
            "not_running", f"{lab.options.tool} ended before it took the message.", f"See `patchlab logs {lab.id}`."
        )


def _is_running(lab: Lab) -> bool:
    if has_tool_ended(observation_of(lab)):
        lab.open_sandbox().wait(_ENDING_SECONDS, cancellable=True)
    return lab.is_tool_running()


def _require_terminal(lab: Lab, sandbox: SandboxRecord) -> None:
    if has_prompt(lab) or not sandbox.terminal:
        why = "is still working on its prompt" if has_prompt(lab) else "has no terminal"
        raise PatchlabError(
            "lab_busy",
            f"The tool of lab {lab.id} {why}, so it takes no message until it ends. Nothing was sent.",
            f"Run `patchlab wait {lab.id}` first. A tool that is started with --detach and no -p takes them at once.",
        )


def _type(lab: Lab, sandbox: SandboxRecord, text: str) -> bool:
    """False if the tool reports its activity, and has begun no turn."""
    engine, keys = lab.context.engine, sandbox.send_keys

    def takes_pastes() -> bool:
        return PASTE_MODE in modes_after(engine.containers.output(sandbox.container))

    def dismiss_question() -> bool:
        """In a dialog, the text would be lost, and Enter would choose whatever is offered first."""
        if is_asking := bool(keys.dismiss and activity_of(lab) == "waiting"):
            press(keys.dismiss.encode())
            time.sleep(_DISMISS_SECONDS)
        return is_asking

    # A hook may say that the tool is ready before it has set up its terminal, which would lose the first lines.
    is_new = sandbox.signals and not ((seen := observation_of(lab)) and seen.turns)
    pastes = _comes(lab, takes_pastes, _TERMINAL_SECONDS if is_new else 0)
    with engine.commands.keyboard(sandbox.container) as press:
        lab.context.cancellation.check()  # Not later, which would leave half a message.
        dismissed = dismiss_question()
        # Without the space, a last word such as @name would open a list of completions, which Enter then goes to.
        press(f"\x1b[200~{text} \x1b[201~".encode() if pastes else text.encode())
        time.sleep(_KEY_SECONDS)
        if not dismissed:
            dismiss_question()
        turns = seen.turns if (seen := observation_of(lab)) else 0
        # A busy tool may read the key with the paste, and take it for a new line. But a command may open a menu.
        for attempt in range(1 if text.lstrip().startswith("/") else _SUBMIT_ATTEMPTS):
            if not attempt or activity_of(lab) == "idle":
                press(keys.submit.encode())
            if not sandbox.signals or _comes(lab, lambda: _has_begun(lab, turns), _TAKING_SECONDS):
                return True
    return False


def _has_begun(lab: Lab, turns: int) -> bool:
    seen = observation_of(lab)
    return (seen.activity == "working" or seen.turns > turns or seen.has_ended) if seen else not lab.is_running()


def _comes(lab: Lab, condition: Callable[[], object], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        lab.context.cancellation.sleep(0.2)
    return True
