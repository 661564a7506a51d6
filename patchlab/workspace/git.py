"""Running git. Everything is bytes and NUL-separated lists, and no hook ever runs."""

import logging
import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Self

from patchlab.cancellation import Cancelled
from patchlab.context import Context
from patchlab.errors import PatchlabError

log = logging.getLogger(__name__)

_LOCATING_VARIABLES = re.compile(
    r"GIT_(DIR|WORK_TREE|IMPLICIT_WORK_TREE|COMMON_DIR|INDEX_FILE|PREFIX|NAMESPACE|CONFIG|SHALLOW_FILE"
    r"|GRAFT_FILE|OBJECT_DIRECTORY|ALTERNATE_OBJECT_DIRECTORIES|QUARANTINE_PATH|\w+_PATHSPECS)"
)
_SETTINGS = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.trustctime=true",
    "core.checkStat=default",
    "core.ignoreStat=false",
    "core.safecrlf=false",
)


class GitError(PatchlabError):
    def __init__(self, verb: str, folder: Path, errors: bytes) -> None:
        self.reason = " ".join(os.fsdecode(errors[-2000:]).split()) or "it gave no reason"
        if "No space left" in self.reason or "Out of diskspace" in self.reason:
            super().__init__("disk_full", f"The disk is full: {self.reason}", "Free some space and try again.")
        else:
            message = f"git {verb} failed in {folder}: {self.reason}"
            super().__init__("git", message, "Put right what git reports, and try again.")


@dataclass(frozen=True)
class Git:
    folder: Path
    environment: Mapping[str, str]
    settings: tuple[str, ...] = _SETTINGS

    @classmethod
    def as_user(cls, context: Context, folder: Path) -> Self:
        """Git with the user's configuration, but without the variables that would point it at another repository."""
        kept = {name: value for name, value in context.environment.items() if not _LOCATING_VARIABLES.fullmatch(name)}
        return cls(folder, {**kept, "GIT_OPTIONAL_LOCKS": "0", "GIT_NO_REPLACE_OBJECTS": "1", "LC_ALL": "C"})

    def using(self, *settings: str, **variables: str) -> Self:
        return replace(self, environment={**self.environment, **variables}, settings=self.settings + settings)

    def call(
        self,
        *arguments: str,
        stdin: bytes | IO[bytes] = b"",
        stdout: IO[bytes] | None = None,
        timeout: float | None = None,
    ) -> subprocess.CompletedProcess[bytes]:
        """Run git and leave judging its exit code to the caller. With a timeout, it has no terminal to ask at."""
        given, source = (stdin, subprocess.PIPE) if isinstance(stdin, bytes) else (None, stdin)
        with self._start(arguments, source, stdout, detached=timeout is not None) as process:
            try:
                output, errors = process.communicate(given, timeout)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGTERM)
                raise
        _check_not_interrupted(process)
        return subprocess.CompletedProcess(arguments, process.returncode, output or b"", errors)

    def run(self, *arguments: str, stdin: bytes | IO[bytes] = b"", stdout: IO[bytes] | None = None) -> bytes:
        done = self.call(*arguments, stdin=stdin, stdout=stdout)
        if done.returncode:
            raise GitError(arguments[0], self.folder, done.stderr)
        return done.stdout

    def text(self, *arguments: str, stdin: bytes | IO[bytes] = b"") -> str:
        return os.fsdecode(self.run(*arguments, stdin=stdin)).removesuffix("\n")

    def fields(self, *arguments: str, stdin: bytes = b"") -> list[str]:
        return split(self.run(*arguments, stdin=stdin))

    def attempt(self, *arguments: str) -> str | None:
        """Git's output, or None if it fails."""
        done = self.call(*arguments)
        return None if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")

    @contextmanager
    def stream(self, *arguments: str, stdin: bytes = b"") -> Iterator[IO[bytes]]:
        """Git's output as it comes, for the caller to read to its end."""
        with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as errors:
            given.write(stdin)
            given.seek(0)
            with self._start(arguments, given, None, errors) as process:
                assert process.stdout
                try:
                    yield process.stdout
                except BaseException:
                    process.kill()
                    raise
            _check_not_interrupted(process)
            if process.returncode:
                errors.seek(0)
                raise GitError(arguments[0], self.folder, errors.read())

    def _start(
        self,
        arguments: tuple[str, ...],
        stdin: int | IO[bytes],
        stdout: IO[bytes] | None,
        stderr: int | IO[bytes] = subprocess.PIPE,
        *,
        detached: bool = False,
    ) -> subprocess.Popen[bytes]:
        log.debug("git %s (in %s)", " ".join(arguments[:8])[:300], self.folder)
        try:
            return subprocess.Popen(
                ["git", *(word for setting in self.settings for word in ("-c", setting)), *arguments],
                cwd=self.folder,
                env=self.environment,
                stdin=stdin,
                stdout=stdout or subprocess.PIPE,
                stderr=stderr,
                # These hold lock files, which a signal to Patchlab's process group must not strand.
                start_new_session=detached or arguments[0] in ("update-ref", "update-index"),
            )
        except FileNotFoundError as error:
            if error.filename != "git":
                raise
            raise PatchlabError("no_git", "git is not installed.", "Install git 2.38 or later.") from error


def _check_not_interrupted(process: subprocess.Popen[bytes]) -> None:
    """Ctrl-C reaches git too. Its death must not be taken for its answer."""
    if -process.returncode in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        raise Cancelled


def split(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def joined(fields: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{field}\0" for field in fields))


def lines(fields: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{field}\n" for field in fields))


def quoted(path: str) -> str:
    """A path as git reads it where there is no -z."""
    return '"' + re.sub(r'["\\\x00-\x1f]', lambda match: f"\\{ord(match[0]):03o}", path) + '"'
