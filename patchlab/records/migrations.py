"""Bringing the records of earlier releases up to date, as they are read."""

from datetime import datetime
from typing import Any

from patchlab.records.storage import Migration


def _lab_from_1(lab: dict[str, Any]) -> None:
    """Format 1 looked for fewer leftovers, and put none back."""
    for session in lab["sessions"]:
        for leftover in session["leftovers"]:
            leftover["only_copy"] = "saved" if leftover["saved"] else None
    _infer_merges(lab)
    if sandbox := lab["sandbox"]:
        started = lab["sessions"][int(sandbox["container"].rpartition("-")[2]) - 1]["started"]
        sandbox["created"] = datetime.fromisoformat(started).timestamp()
        own = [
            *sandbox["logins"],
            *(path for one in sandbox["artifacts"] for path in (one["container_path"], *one["without"])),
        ]
        tool = lab["sessions"][-1]["tool"]
        sandbox["not_work"] = [f"./.{tool}*", f"./.*/{tool}", *("." + p.removeprefix(sandbox["home"]) for p in own)]
        # The container may still hold what was overlooked. This makes the next `extract` look again.
        sandbox["run"] = ""


def _infer_merges(lab: dict[str, Any]) -> None:
    """What changed between one session's work and the next one's came from the host."""
    for repository in lab["repositories"]:
        root, following = repository["root"], repository["result"]
        for session in reversed(lab["sessions"]):
            if done := session["contributions"].get(root):
                if done["after"] != following:
                    session.setdefault("merges", []).append({"root": root, "old": done["after"], "new": following})
                following = done["before"]


LAB: dict[int, Migration] = {1: _lab_from_1}
