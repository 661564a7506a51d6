"""Programs in containers, through the `podman` command: podman-py can neither attach nor feed stdin."""

import math
import os
import select
import selectors
import subprocess
import tempfile
import termios
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO

from patchlab import events
from patchlab.context import Streams
from patchlab.engine import bridge
from patchlab.engine.connection import Connection, PodmanError

# Podman's default, Ctrl-P Ctrl-Q, swallows the Ctrl-P that many tools use.
_DETACH_KEYS = "ctrl-],ctrl-]"
# A remote client requires detach keys, so it gets a sequence that no input contains.
_UNLIKELY_KEYS = ",".join(["ctrl-^", "ctrl-_"] * 16)
# Cursor on; mouse reports, focus reports, bracketed paste and the alternate screen off; plain text.
_RESET_SCREEN = b"\x1b[?25h\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?1004l\x1b[?2004l\x1b[?1047l\x1b[0m"
_TYPING_SECONDS = 30
_PASSING_SECONDS = 0.3  # For the client to pass on what it has read.


class CommandFailed(PodmanError):
    def __init__(self, exit_code: int, errors: str) -> None:
        super().__init__(f"A command failed in the sandbox: {errors or f'exit code {exit_code}'}")
        self.exit_code = exit_code


class Commands:
    def __init__(self, podman: Connection) -> None:
        self._podman = podman

    def attach(
        self, name: str, streams: Streams | None, *, start: bool, stdin: bool, timeout: float | None = None
    ) -> int | None:
        """Attach until the process ends, the user detaches, or the call is cancelled. None on timeout."""
        if start:
            verb = ["start", "--attach", *(["--interactive"] if stdin else [])]
        else:
            verb = ["attach", *([] if stdin and streams else ["--no-stdin"])]
        keys = _DETACH_KEYS if streams and os.isatty(streams.stdin) else self._no_keys
        with suppress(subprocess.TimeoutExpired), bridge.fixing_address(self._podman):
            # Without --sig-proxy=false, closing the terminal would kill the tool.
            return self._run_client(
                [*verb, "--sig-proxy=false", f"--detach-keys={keys}", name], streams, stdin, timeout
            )
        return None

    @contextmanager
    def keyboard(self, name: str) -> Iterator[Callable[[bytes], None]]:
        """A function that types into a container's terminal, and returns once Podman has taken the keys."""
        arguments = ["attach", "--sig-proxy=false", f"--detach-keys={self._no_keys}", name]
        reading, writing = os.pipe()
        os.set_blocking(writing, False)
        with (
            open(reading, "rb", 0) as unread,
            open(writing, "wb", 0) as pipe,
            tempfile.TemporaryFile() as errors,
            self._podman.start(
                arguments, stdin=unread, stdout=subprocess.DEVNULL, stderr=errors, start_new_session=True
            ) as client,
        ):

            def press(keys: bytes) -> None:
                deadline = time.monotonic() + _TYPING_SECONDS
                while keys or select.select([unread], [], [], 0)[0]:
                    if client.poll() is not None or time.monotonic() > deadline:
                        errors.seek(0)
                        reason = errors.read(4096).decode(errors="replace").strip()
                        raise PodmanError(f"The tool's terminal did not take the keys. {reason}".strip())
                    keys = keys[pipe.write(keys) or 0 :]
                    time.sleep(0.01)

            try:
                yield press
                with suppress(subprocess.TimeoutExpired):
                    client.wait(_PASSING_SECONDS)
            finally:
                client.kill()

    @property
    def _no_keys(self) -> str:
        return "" if self._podman.socket else _UNLIKELY_KEYS

    def execute(self, name: str, command: Sequence[str], streams: Streams | None, *, root: bool) -> int:
        flags = [*(["--tty"] if streams and streams.terminal else []), *(["--user=0"] if root else [])]
        return self._run_client(
            ["exec", "--interactive", "--detach-keys=", *flags, name, *command], streams, True, None
        )

    @contextmanager
    def output_of(self, name: str, command: Sequence[str]) -> Iterator[IO[bytes]]:
        """Run one of Patchlab's own commands in a running container, and stream what it prints."""
        # In a session of its own, Ctrl-C does not reach it.
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "start_new_session": True}
        with (
            tempfile.TemporaryFile() as errors,
            self._podman.start(["exec", name, *command], stderr=errors, **options) as client,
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

    def run(self, name: str, command: Sequence[str]) -> None:
        with self.output_of(name, command):
            pass

    def open_pipes(self, name: str, command: Sequence[str]) -> subprocess.Popen[bytes]:
        """Start one of Patchlab's own commands in a running container, with pipes to and from it."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        return self._podman.start(
            ["exec", "--interactive", "--detach-keys=", name, *command], start_new_session=True, **pipes
        )

    def _run_client(self, arguments: list[str], streams: Streams | None, stdin: bool, timeout: float | None) -> int:
        given = streams.stdin if streams and stdin else subprocess.DEVNULL
        stdout, stderr = (streams.stdout, streams.stderr) if streams else (subprocess.PIPE, subprocess.PIPE)
        with (
            _terminal_restored(streams),
            self._podman.start(arguments, stdin=given, stdout=stdout, stderr=stderr) as client,
            self._podman.context.cancellation.on_cancel(client.kill),
        ):
            try:
                if not streams:
                    self._emit_output(client, timeout)
                return client.wait(timeout)
            finally:
                client.kill()

    def _emit_output(self, client: subprocess.Popen[bytes], timeout: float | None) -> None:
        assert client.stdout and client.stderr
        deadline = time.monotonic() + (timeout or math.inf)
        with selectors.DefaultSelector() as pipes:
            pipes.register(client.stdout, selectors.EVENT_READ, "stdout")
            pipes.register(client.stderr, selectors.EVENT_READ, "stderr")
            while pipes.get_map():
                if time.monotonic() > deadline:
                    raise subprocess.TimeoutExpired(client.args, timeout or 0)
                for key, _ in pipes.select(1):
                    if data := os.read(key.fd, 8192):
                        self._podman.context.emit(events.Output(key.data, data))
                    else:
                        pipes.unregister(key.fileobj)


@contextmanager
def _terminal_restored(streams: Streams | None) -> Iterator[None]:
    """A tool that is killed or detached from leaves the terminal raw, or on its alternate screen."""
    saved = termios.tcgetattr(streams.stdin) if streams and streams.terminal else None
    try:
        yield
    finally:
        with suppress(OSError, termios.error):
            if streams and saved and os.tcgetpgrp(streams.stdin) == os.getpgrp():
                termios.tcsetattr(streams.stdin, termios.TCSADRAIN, saved)
                os.write(streams.stdout, _RESET_SCREEN)
