"""What a sandbox answers when it has run a test command."""

from dataclasses import dataclass
from typing import IO

from patchlab.evidence.results import Results

_RESULT_BYTES = 64 * 2**20


@dataclass
class Reply:
    exit_code: int | None = None  # None if the rig gave no whole answer.
    seconds: float = 0
    output: str = ""  # Its end.
    results: Results | None = None
    unreadable: str = ""
    out_of_memory: bool = False


class TooMuch(ValueError):
    pass


def receive(stream: IO[bytes], reply: Reply) -> None:
    """Read one of serve.sh's answers. The tests can write to that stream too, so nothing in it is taken on trust."""
    room = _RESULT_BYTES
    while (words := stream.readline(1000).decode().split())[:1] == ["file"]:
        _, size, name = words
        if (room := room - abs(int(size)) - 100) < 0:
            raise TooMuch("its results are over 64 MiB")
        content = stream.read(abs(int(size)))
        if name == "output":
            reply.output = content.decode(errors="replace")
            continue
        reply.results = reply.results or Results()
        try:
            reply.results.read(name, content)
        except ValueError as error:
            reply.unreadable = f"{name} cannot be read: {str(error)[:200]}"
    exit_code, kills, milliseconds = map(int, words[1:])
    reply.exit_code, reply.seconds, reply.out_of_memory = exit_code, milliseconds / 1000, bool(kills and exit_code)
