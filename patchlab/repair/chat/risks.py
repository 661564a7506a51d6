"""A review of a diff by fixed rules. It finds signs, and is no substitute for reading."""

import re

from patchlab.repair.evidence import Report

_LEVELS = ("low", "medium", "high")
_ADDED = (
    (
        "high",
        "runs code or commands",
        r"\b(?:eval|exec|system|popen|execSync|__import__)\(|subprocess|child_process|pickle\.",
    ),
    ("high", "reaches the network", r"https?://|\b(?:socket|urlopen|requests|fetch)[.(]"),
    ("high", "deletes files", r"\b(?:rmtree|unlink|rmSync|os\.remove)\(|rm -rf"),
    ("high", "turns a safeguard off", r"verify\s*=\s*False|InsecureSkipVerify|rejectUnauthorized"),
    ("high", "knows of the tests", r"pytest|PYTEST|unittest|NODE_ENV|\b_?exit\("),
    ("high", "holds a secret", r"\[redacted\]"),
    ("medium", "catches every error", r"except(?: (?:Base)?Exception)?\s*:|catch\s*(?:\(\w*\))?\s*\{\s*\}"),
    ("medium", "silences a checker", r"noqa|type: ignore|eslint-disable|@ts-ignore"),
)
_SENSITIVE = re.compile(r"auth|secur|crypt|permission|migrat|\.github/|Dockerfile|requirements|lock", re.IGNORECASE)


def changed_lines(diff: str, sign: str) -> list[str]:
    hunks = re.sub(r"^diff --git .*?^(?=@@)", "", diff, flags=re.DOTALL | re.MULTILINE)
    return [line[1:] for line in hunks.split("\n") if line.startswith(sign)]


def review(report: Report) -> tuple[str, list[str]]:
    """The level of risk, and the findings."""
    added, removed = ("\n".join(changed_lines(report.diff, sign)) for sign in "+-")
    size = added.count("\n") + removed.count("\n")
    found = [
        (level, text) for level, text, sign in _ADDED if len(re.findall(sign, added)) > len(re.findall(sign, removed))
    ]
    found += [("high", "has not been shown to repair anything")] if not report.repaired else []
    found += [("high" if size > 100 else "medium", "is large")] if size > 30 or report.files[3:] else []
    found += [("medium", f"changes {path}") for path in report.files if _SENSITIVE.search(path)]
    if len(re.findall(r"\b(?:raise|throw|assert)\b", removed)) > len(re.findall(r"\b(?:raise|throw|assert)\b", added)):
        found.append(("medium", "removes a check"))
    risk = max((level for level, _ in found), key=_LEVELS.index, default="low")
    return risk, [f"{level}: it {text}" for level, text in found]
