"""Choosing hunks at a terminal, with the keys of `git add -p`."""

import itertools
import sys
from collections.abc import Sequence

from patchlab.api import views
from patchlab.cli.output import say

_KEYS = {
    "y": "apply this",
    "n": "leave this unapplied",
    "a": "apply this and the rest of the file",
    "d": "leave this and the rest of the file unapplied",
    "q": "stop here, and apply what you have chosen",
    "?": "show this help",
}
_SUBJECTS = {
    "text": "this hunk",
    "mode": "the change of mode",
    "added": "the new file",
    "deleted": "the deletion",
    "renamed": "the rename",
    "binary": "the change to this binary file",
    "link": "the change to this link",
    "submodule": "the change to this submodule",
}
_MODES = {"100644": "file", "100755": "executable file", "120000": "link", "160000": "submodule"}
_COLOURS = {"@": "cyan", "+": "green", "-": "red"}


def choose_hunks(hunks: Sequence[views.Hunk]) -> list[str]:
    """The ids of those that the user wants."""
    chosen: list[str] = []
    for _, group in itertools.groupby(hunks, lambda hunk: (hunk.repository, hunk.path)):
        own = list(group)
        say()
        say(f"{own[0].renamed_from} -> {own[0].path}" if own[0].renamed_from else own[0].workspace_path, bold=True)
        for index, hunk in enumerate(own):
            _show(hunk)
            key = _ask(f"({index + 1}/{len(own)}) Apply {_SUBJECTS[hunk.kind]}")
            if key == "q":
                return chosen
            chosen += [one.id for one in {"y": [hunk], "a": own[index:]}.get(key, [])]
            if key in "ad":
                break
    return chosen


def _show(hunk: views.Hunk) -> None:
    if hunk.kind != "text":
        modes = dict.fromkeys(_MODES.get(mode, mode) for mode in (hunk.old_mode, hunk.new_mode) if mode)
        start = {"added": "new ", "deleted": "deleted ", "renamed": "renamed "}.get(hunk.kind, "")
        say(f"{start}{' -> '.join(modes)}{' (binary)' if hunk.text is None else ''}", "yellow")
    for line in (hunk.text or "").split("\n")[:-1]:
        say(line, _COLOURS.get(line[:1]), keep="\t")


def _ask(question: str) -> str:
    while True:
        sys.stderr.write(f"{question} [{','.join(_KEYS)}]? ")
        sys.stderr.flush()
        if not (reply := sys.stdin.buffer.readline()):
            say()
            return "q"
        word = reply.decode(errors="replace").strip().lower()
        if word in ("y", "n", "a", "d", "q", "yes", "no", "quit"):
            return word[0]
        for key, meaning in _KEYS.items():
            say(f"{key} - {meaning}")
        say("Ctrl-C applies nothing.")
