"""What a sandbox answers when it has run a test command."""

import json
import re
import sys
from dataclasses import dataclass, field
from functools import cached_property
from typing import IO

from patchlab.evidence.results import Outcome, Results

_RESULT_BYTES = 64 * 2**20
_RANDOM_PARTS = re.compile(r"/tmp/\S*|\d{4,}")  # Temporary files, process ids, ports, times and seeds.


@dataclass
class Invocation:
    """One run of a runner within a command, or one file of results that came from elsewhere."""

    words: tuple[str, ...] = ()  # The runner's arguments and variables, or the file's name.
    folder: str | None = None  # In the workspace. None for a mere file.
    status: int | None = None  # None if it did not end in good order.
    results: Results | None = None
    left_out: int = 0  # How many of the tests in the results did not run, and count as passed.
    unaffected: list[str] | None = None  # The tests that called nothing which was watched, if anything was.

    @property
    def outcomes(self) -> dict[str, Outcome]:
        return self.results.outcomes if self.results else {}

    @property
    def crashed(self) -> bool:
        return self.folder is not None and not self.results and self.status != 0

    @property
    def sort_key(self) -> tuple[str, list[str]]:
        """Independent of the order in which runners started."""
        return self.folder or "", [_RANDOM_PARTS.sub("", word) for word in self.words]


@dataclass
class Reply:
    exit_code: int | None = None  # None if the sandbox's reply was incomplete.
    seconds: float = 0
    output: str = ""  # Only the tail.
    invocations: list[Invocation] = field(default_factory=list)
    unreadable: str = ""
    out_of_memory: bool = False
    cleared: bool = False  # Whether files that an earlier run had made were removed first.
    crowded: bool = False  # Whether it was ended because the machine ran short of memory.

    @property
    def left_out(self) -> int:
        return sum(one.left_out for one in self.invocations)

    @cached_property
    def results(self) -> Results | None:
        found = [one.results for one in self.invocations if one.results]
        if len(found) < 2:
            return next(iter(found), None)
        merged = Results()
        for results in found:
            merged.include(results, {})
        return merged


class ResultsTooLarge(ValueError):
    pass


def receive(stream: IO[bytes], reply: Reply) -> None:
    """Read one of serve.sh's answers. The tests can write to that stream too, so nothing in it is taken on trust."""
    room, begun = _RESULT_BYTES, dict[str, Invocation]()
    while (words := stream.readline(1000).decode().split())[:1] == ["file"]:
        _, size, path = words
        if (room := room - abs(int(size)) - 100) < 0:
            raise ResultsTooLarge("its results are over 64 MiB")
        content = stream.read(abs(int(size)))
        if path == "output":
            reply.output = content.decode(errors="replace")
            continue
        if path in ("cleared", "crowded"):
            setattr(reply, path, True)
            continue
        run, _, name = path.rpartition("/")
        if not run or run not in begun:
            begun[run] = Invocation((name,))
            reply.invocations.append(begun[run])
        try:
            _read(begun[run], name, content)
        except ValueError as error:
            reply.unreadable = f"{name} cannot be read: {str(error)[:200]}"
    reply.invocations.sort(key=lambda one: one.sort_key)
    exit_code, kills, milliseconds = map(int, words[1:])
    reply.exit_code, reply.seconds = exit_code, milliseconds / 1000
    reply.out_of_memory = bool(kills and (exit_code or any(one.crashed for one in reply.invocations)))


def _read(invocation: Invocation, name: str, content: bytes) -> None:
    if name == "begun":
        folder, *words = content.decode(errors="replace").split("\n")
        invocation.folder, invocation.words = folder.lstrip("/"), tuple(words)
    elif name == "status":
        invocation.status = int(content)
    elif name == "unaffected":
        invocation.unaffected = _names(content)
    elif name == "left-out":
        invocation.results = invocation.results or Results()
        invocation.results.include(Results(dict.fromkeys(names := _names(content), "passed")), {})
        invocation.left_out = len(names)
    else:
        invocation.results = invocation.results or Results()
        invocation.results.read(name, content)


def _names(content: bytes) -> list[str]:
    try:
        return [*map(sys.intern, json.loads(content))]
    except (TypeError, RecursionError) as error:
        raise ValueError("it is no list of names") from error
