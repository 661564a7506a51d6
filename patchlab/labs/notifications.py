"""Telling the user that a lab needs them: a bell, a desktop notification, and their own command."""

import math
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

import msgspec

from patchlab.context import Context
from patchlab.errors import PatchlabError, name_some
from patchlab.labs.lab import Lab
from patchlab.records.lab import now

Terminal = tuple[str, int]  # Its device, and when that was made. A later terminal may get the same name.

_COMMAND_SECONDS = 30
_MOST_IN_A_MINUTE = 20  # The sandbox decides how often there is something to tell.
_MOST_HOSTS = 20
_SAME_QUESTION_SECONDS = 2
_TARGET = re.compile(r"[A-Za-z0-9_.:\[\]-]{1,260}")
_APPLE_SCRIPT = ("on run argv", "display notification (item 1 of argv) with title (item 2 of argv)", "end run")


class Notification(msgspec.Struct, frozen=True, kw_only=True):
    """What `notify_command` gets."""

    format: int = 1
    event: Literal["waiting", "finished", "refused"]
    id: str
    name: str | None
    tool: str
    roots: list[str]
    time: str
    message: str
    exit_code: int | None = None
    hosts: list[str] = []


def terminal_of(context: Context) -> Terminal | None:
    with suppress(OSError):
        if context.streams:
            return os.ttyname(context.streams.stderr), os.fstat(context.streams.stderr).st_ctime_ns
    return None


class Notifier:
    """Each notification goes out in a thread, so a slow command holds up nothing."""

    def __init__(self, lab: Lab, terminal: Terminal | None) -> None:
        self._lab, self._terminal = lab, terminal
        self._recent: list[tuple[float, threading.Thread]] = []
        self._lock, self._last_waiting = threading.Lock(), -math.inf

    def waiting(self) -> None:
        """A title can lag behind a hook, so that one question shows as waiting, working and waiting again."""
        if time.monotonic() > self._last_waiting + _SAME_QUESTION_SECONDS:
            self._last_waiting = time.monotonic()
            self._tell("waiting", "is waiting for your answer")

    def turn_finished(self) -> None:
        self._tell("finished", "has finished its turn")

    def tool_ended(self, exit_code: int | None) -> None:
        text = f"has ended with exit code {exit_code}" if exit_code else "has finished"
        self._tell("finished", "has ended" if exit_code is None else text, exit_code=exit_code, always=True)

    def run_ended(self, state: str) -> None:
        self._tell("finished", f"has finished its run: {state}", always=True)

    def refused(self, targets: Sequence[str]) -> None:
        if hosts := [*filter(_TARGET.fullmatch, targets)][:_MOST_HOSTS]:
            self._tell("refused", f"was refused {name_some(hosts, 3)}", hosts=hosts)

    def finish(self) -> None:
        """Wait for those that are still going out."""
        for _, thread in self._recent:
            thread.join()

    def _tell(
        self,
        event: Literal["waiting", "finished", "refused"],
        text: str,
        *,
        exit_code: int | None = None,
        hosts: Sequence[str] = (),
        always: bool = False,
    ) -> None:
        lab = self._lab
        notification = Notification(
            event=event,
            id=lab.id,
            name=lab.name,
            tool=lab.options.tool,
            roots=[os.fsencode(one.root).decode(errors="replace") for one in lab.top_level],
            time=now(),
            message=f"Lab {lab.name or lab.id} {text}.",
            exit_code=exit_code,
            hosts=[*hosts],
        )
        with self._lock:
            self._recent = [one for one in self._recent if one[0] > time.monotonic() - 60]
            if always or len(self._recent) < _MOST_IN_A_MINUTE:
                thread = threading.Thread(target=self._deliver, args=[notification], daemon=True)
                thread.start()
                self._recent.append((time.monotonic(), thread))

    def _deliver(self, notification: Notification) -> None:
        context = self._lab.context
        with suppress(PatchlabError, OSError):
            if context.configuration.notifications:
                self._ring()
            if command := context.configuration.notify_command:
                program = str(context.path(command[0])) if command[0].startswith("~") else command[0]
                if failure := self._run([program, *command[1:]], msgspec.json.encode(notification) + b"\n"):
                    (self._lab.folder / "notify.log").write_text(f"{notification.time} {program}: {failure}\n")
            if context.configuration.notifications and (desktop := _desktop_command(context, notification.message)):
                self._run(desktop, b"")

    def _ring(self) -> None:
        """The terminal is not kept open, since it could then never close."""
        with suppress(OSError):
            if self._terminal and os.lstat(self._terminal[0]).st_ctime_ns == self._terminal[1]:
                with open(os.open(self._terminal[0], os.O_WRONLY | os.O_NOCTTY | os.O_NONBLOCK), "wb", 0) as terminal:
                    terminal.write(b"\a")

    def _run(self, command: Sequence[str], stdin: bytes) -> str | None:
        """Returns what went wrong."""
        try:
            done = subprocess.run(
                command,
                input=stdin,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                cwd="/",  # Not a repository, where a relative path could name a file that a tool has written.
                env=self._lab.context.environment,
                timeout=_COMMAND_SECONDS,
                start_new_session=True,
            )
        except (OSError, ValueError, subprocess.TimeoutExpired) as error:
            return str(error)
        errors = done.stderr[-2000:].decode(errors="replace").strip()
        return f"exit code {done.returncode}. {errors}" if done.returncode else None


def _desktop_command(context: Context, message: str) -> list[str] | None:
    if sys.platform == "darwin":
        return ["/usr/bin/osascript", *(word for line in _APPLE_SCRIPT for word in ("-e", line)), message, "Patchlab"]
    program = shutil.which("notify-send", path=context.environment.get("PATH"))
    return [program, "--app-name=Patchlab", "--", "Patchlab", message] if program else None
