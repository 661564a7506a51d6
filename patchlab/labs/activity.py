"""What a lab's tool is doing, as its watcher has recorded it. `list` uses this, so it imports little."""

import os
import stat
from contextlib import suppress

from patchlab.labs.lab import Lab
from patchlab.locks import is_held
from patchlab.records import activity as records
from patchlab.records.activity import Activity, Observation
from patchlab.records.lab import Contact

_TAIL_BYTES = 4096


def observation_of(lab: Lab) -> Observation | None:
    """None unless a watcher is keeping it up to date, and the sandbox still runs as far as can be told from here."""
    if not (lab.sandbox and lab.sandbox.live and is_held(lab.folder / records.LOCK)):
        return None
    seen = records.load(lab.folder)
    return seen if seen and seen.container == lab.sandbox.container and (not seen.pid or exists(seen.pid)) else None


def is_surely_running(lab: Lab) -> bool:
    """False means that Podman has to be asked."""
    return bool((seen := observation_of(lab)) and seen.pid)


def exists(pid: int) -> bool:
    return os.path.lexists(f"/proc/{pid}")


def has_prompt(lab: Lab) -> bool:
    """Whether its tool was started on a prompt. It then takes no input, and works until it ends."""
    return lab.sessions[-1].prompt is not None


def has_tool_ended(seen: Observation | None) -> bool:
    """The file is read as well, since the watcher may be a moment behind."""
    return bool(seen and (seen.has_ended or (seen.signal_file and "ended" in read_signals(seen.signal_file)[0][-1:])))


def activity_of(lab: Lab) -> Activity | None:
    """For a lab whose sandbox is running."""
    if not (lab.sandbox and lab.sandbox.launched) or has_tool_ended(seen := observation_of(lab)):
        return None
    return "working" if has_prompt(lab) else seen.activity if seen else None


def read_signals(path: str, start: int = 0) -> tuple[list[str], int]:
    """The last lines after a place in the file, and the place after them. The sandbox may have put anything there."""
    with suppress(OSError):
        if stat.S_ISREG((found := os.lstat(path)).st_mode) and found.st_size != start:
            start = max(start if start < found.st_size else 0, found.st_size - _TAIL_BYTES)
            descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            try:
                lines, end, _ = os.pread(descriptor, _TAIL_BYTES, start).rpartition(b"\n")
            finally:
                os.close(descriptor)
            return lines.decode(errors="replace").split(), start + len(lines + end)
    return [], start


def recorded_refusals(lab: Lab) -> list[Contact] | None:
    """None if the gateway may have refused more since the watcher looked."""
    if (seen := observation_of(lab)) and seen.gateway_log and sized(seen.gateway_log[0]) == seen.gateway_log:
        return seen.refused
    return None


def sized(path: str) -> tuple[str, int] | None:
    with suppress(OSError):
        return path, os.lstat(path).st_size
    return None


def unrecorded_workspace(lab: Lab) -> str | None:
    """The latest workspace tree that the lab's store has, unless the branches have it too."""
    if not (sandbox := lab.sandbox):
        return None
    look = (seen := observation_of(lab)) and seen.look
    tree = look.tree if look and look.fetched == sandbox.fetched else sandbox.fetched
    return None if tree == sandbox.recorded else tree
