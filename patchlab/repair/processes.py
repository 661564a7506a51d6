"""Starting the project's programs: without the keys, with a limit on memory, and leaving nothing behind."""

import os
import resource
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY")
_OUTPUT_BYTES = 2**18


@contextmanager
def running(
    words: Sequence[str],
    folder: Path,
    variables: Mapping[str, str],
    output: IO[bytes] | int = subprocess.DEVNULL,
    stdin: IO[bytes] | int = subprocess.DEVNULL,
    megabytes: int | None = None,
) -> Iterator[subprocess.Popen[bytes]]:
    environment = {name: value for name, value in os.environ.items() if name not in _KEYS} | dict(variables)
    process = subprocess.Popen(
        words, cwd=folder, env=environment, stdin=stdin, stdout=output, stderr=output, start_new_session=True
    )
    try:
        if megabytes:
            # Not RLIMIT_AS: Node, Go and Java reserve far more address space than they use.
            with suppress(OSError, ValueError):  # It has ended already, or has a lower limit.
                resource.prlimit(process.pid, resource.RLIMIT_DATA, (megabytes * 2**20,) * 2)
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def exit_code(process: subprocess.Popen[bytes], seconds: float) -> int | None:
    """None if it takes longer."""
    with suppress(subprocess.TimeoutExpired):
        return process.wait(seconds)
    return None


def end_of(output: IO[bytes]) -> str:
    output.seek(max(0, output.seek(0, os.SEEK_END) - _OUTPUT_BYTES))
    return output.read().decode(errors="replace")
