"""Terminals and streams, through the `podman` command: podman-py can neither attach nor feed stdin."""

import logging
import os
import subprocess
import sys
import tempfile
import termios
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO, Any

from patchlab.engine.connection import PodmanError, connect, runtime_folder

log = logging.getLogger(__name__)

# Podman's default, Ctrl-P Ctrl-Q, swallows the Ctrl-P that many tools use.
DETACH_KEYS = "ctrl-],ctrl-]"
# A remote client refuses to have no keys, so it gets some that no input will spell.
_UNSPELLABLE_KEYS = ",".join(["ctrl-^", "ctrl-_"] * 16)

# Cursor on; mouse reports, focus reports, bracketed paste and the alternate screen off; plain text.
_PLAIN_SCREEN = b"\x1b[?25h\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?1004l\x1b[?2004l\x1b[?1047l\x1b[0m"


class CommandFailed(PodmanError):
    def __init__(self, exit_code: int, errors: str) -> None:
        super().__init__(f"A command failed in the sandbox: {errors or f'exit code {exit_code}'}")
        self.exit_code = exit_code


def at_terminal() -> bool:
    return os.isatty(0) and os.isatty(1)


def attach(name: str, *, start: bool, stdin: bool, to_stderr: bool, timeout: float | None = None) -> int:
    """Join the container's main process until it ends or the user detaches."""
    if start:
        verb = ["start", "--attach", *(["--interactive"] if stdin else [])]
    else:
        verb = ["attach", *([] if stdin else ["--no-stdin"])]
    no_keys = "" if connect().socket else _UNSPELLABLE_KEYS
    keys = DETACH_KEYS if os.isatty(0) else no_keys
    # Without --sig-proxy=false, closing the terminal would kill the tool.
    arguments = [*verb, "--sig-proxy=false", f"--detach-keys={keys}", name]
    return _join(arguments, stdin=stdin, to_stderr=to_stderr, timeout=timeout)


def execute(name: str, command: Sequence[str], *, terminal: bool, to_stderr: bool, root: bool) -> int:
    flags = [
        "--interactive",
        "--detach-keys=",
        *(["--tty"] if terminal else []),
        *(["--user=0"] if root else []),
    ]
    return _join(["exec", *flags, name, *command], stdin=True, to_stderr=to_stderr, timeout=None)


def _start(arguments: list[str], **streams: Any) -> subprocess.Popen[bytes]:
    log.debug("podman %s", arguments[0])
    # Not in the user's folder: when memory runs out, conmon leaves a file named `oom` where Podman was started.
    return subprocess.Popen([*connect().command, *arguments], cwd=runtime_folder(), **streams)


def _join(arguments: list[str], *, stdin: bool, to_stderr: bool, timeout: float | None) -> int:
    with (
        _terminal_restored(),
        _start(
            arguments,
            stdin=None if stdin else subprocess.DEVNULL,
            stdout=sys.stderr if to_stderr else None,
        ) as client,
    ):
        try:
            return client.wait(timeout)
        finally:
            client.kill()


@contextmanager
def _terminal_restored() -> Iterator[None]:
    """A tool that is killed or detached from leaves the terminal raw, or on its alternate screen."""
    saved = termios.tcgetattr(0) if at_terminal() else None
    try:
        yield
    finally:
        with suppress(OSError, termios.error):
            if saved and os.tcgetpgrp(0) == os.getpgrp():
                termios.tcsetattr(0, termios.TCSADRAIN, saved)
                os.write(1, _PLAIN_SCREEN)


@contextmanager
def output_of(name: str, command: Sequence[str]) -> Iterator[IO[bytes]]:
    """Run one of Patchlab's own commands in a running container, and stream what it prints."""
    with (
        tempfile.TemporaryFile() as errors,
        _start(["exec", name, *command], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors) as client,
    ):
        assert client.stdout
        try:
            yield client.stdout
            client.stdout.read(2**20)  # The padding after a tar stream.
            client.stdout.close()
            client.wait()
        finally:
            client.kill()
        if client.returncode:
            errors.seek(0)
            raise CommandFailed(client.returncode, errors.read(4096).decode(errors="replace").strip())


def converse(name: str, command: Sequence[str]) -> subprocess.Popen[bytes]:
    """Start one of Patchlab's own commands in a running container, with pipes to and from it."""
    return _start(
        ["exec", "--interactive", "--detach-keys=", name, *command],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    )


def run(name: str, command: Sequence[str]) -> None:
    with output_of(name, command):
        pass
