"""The loop that reads a line and hands it to a command."""

import difflib
import sys
from collections.abc import Iterable, Iterator

from patchlab.errors import PatchlabError, UsageError
from patchlab.repair.chat import applying, checkpoints, configuring, running, viewing
from patchlab.repair.chat.advice import next_step
from patchlab.repair.chat.conversation import Chat
from patchlab.repair.extensions import extensions_in, read_extension
from patchlab.repair.hooks import fire
from patchlab.repair.terminal import say, say_error

_SECTIONS = {
    "Run": running,
    "Review and apply": applying,
    "Steer": configuring,
    "Look": viewing,
    "Go back": checkpoints,
}
_COMMANDS = {name: command for section in _SECTIONS.values() for name, command in section.COMMANDS.items()}
_ALIASES = {"doctor": "preflight", "undo": "rewind", "memory": "instructions", "evidence": "trace"}
_PHRASES = {
    "what next": "/next",
    "show status": "/status",
    "review diff": "/diff review",
    "apply check": "/apply check",
    "apply it": "/apply",
    "go ahead": "/run",
    "yes": "/run",
    "no": "/cancel",
    "cancel plan": "/cancel",
    "help": "/help",
    "exit": "/exit",
    "quit": "/exit",
}


def typed_lines() -> Iterator[str]:
    import readline  # Some Pythons are built without it, and only typing needs it.

    def complete(start: str, number: int) -> str | None:
        return [*(f"/{name} " for name in _COMMANDS if f"/{name}".startswith(start)), None][number]

    readline.set_completer_delims(" ")
    readline.set_completer(complete)
    readline.parse_and_bind("tab: complete")
    readline.parse_and_bind("set enable-bracketed-paste on")  # So that a pasted issue is one task, not one a line.
    while True:
        try:
            yield input("repair> " if sys.stdin.isatty() else "")
        except KeyboardInterrupt:
            say("", "/exit or Ctrl-D leaves.")
        except EOFError:
            return


def converse(chat: Chat, lines: Iterable[str], *, scripted: bool) -> int:
    """Returns the exit code."""
    resumed = bool(chat.transcript.of_kind("started"))
    chat.note("started", flags=chat.flags)
    fire(chat.workspace, "SessionStart", chat.note)
    say(f"{'Resumed chat' if resumed else 'Chat'} {chat.transcript.id}. /help lists the commands.")
    say(f"Next: {next_step(chat.transcript)}")
    earlier = len(chat.transcript.of_kind("ran"))
    try:
        for typed in filter(None, map(str.strip, lines)):
            if scripted and typed.startswith("#"):
                continue
            say(f"repair> {typed}") if scripted else None
            if (line := _PHRASES.get(typed.lower().rstrip("?.!"), typed)).split()[0] in ("/exit", "/quit"):
                break
            if not _run_line(chat, line) and scripted:
                return 1
        return int(scripted and any(not run["repaired"] for run in chat.transcript.of_kind("ran")[earlier:][-1:]))
    finally:
        if chat.state.candidate and chat.candidate.is_waiting:
            say("The last diff is not applied. It is kept with this chat: resume it, and /apply.")
        chat.note("ended")
        fire(chat.workspace, "SessionEnd", chat.note)


def _run_line(chat: Chat, line: str) -> bool:
    try:
        _dispatch(chat, line)
        return True
    except KeyboardInterrupt:
        error = PatchlabError("interrupted", "Interrupted.", "")
    except OSError as failure:
        error = PatchlabError("system", f"{failure.filename}: {failure.strerror}.", "")
    except PatchlabError as failure:
        error = failure
    chat.note("error", line=line, message=error.message)
    say_error(error)
    return False


def _dispatch(chat: Chat, line: str) -> None:
    word, rest = [*line.split(maxsplit=1), ""][:2]
    name = _ALIASES.get(word[1:], word[1:])
    custom = extensions_in(chat.workspace, "commands")
    name = name.replace("/", ":") if name.replace("/", ":") in custom else name
    applying.notice_if_undone(chat)
    if not word.startswith("/") or "/" in name:  # A path starts a task, and no command.
        fire(chat.workspace, "UserPromptSubmit", chat.note, line)
        running.submit(chat, line, {})
    elif name == "help":
        _say_help()
    elif name in _COMMANDS:
        fire(chat.workspace, "UserPromptSubmit", chat.note, rest) if name == "run" and rest else None
        _COMMANDS[name](chat, rest)
    elif name in custom:
        command = read_extension(custom[name])
        chat.note("custom_command", name=name, source=str(custom[name]))
        fire(chat.workspace, "UserPromptExpansion", chat.note, command.filled(rest), command=name)
        running.submit(chat, command.filled(rest), command.settings)
    else:
        nearest = difflib.get_close_matches(name, [*_COMMANDS, *custom], 1)
        raise UsageError(f"There is no command /{name}.", f"Did you mean /{nearest[0]}?" if nearest else "See /help.")


def _say_help() -> None:
    for title, section in _SECTIONS.items():
        say(title)
        for command in section.COMMANDS.values():
            form, _, meaning = command.__doc__.partition("  ")
            say(f"  {form:24}  {meaning}" if len(form) <= 24 else f"  {form}\n{'':28}{meaning}")
    say("Anything else is a task. /exit leaves.")
