"""Telling from the end of a tool's output why it failed."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from patchlab.records.fallbacks import Reason
from patchlab.tools.manifest import Manifest

INTERRUPTED = (130, 143)  # The exit codes after SIGINT and SIGTERM, which only a person sends.

_LINES = 60  # A stack trace may follow the message.
_RECENT = 4  # A tool that has said more since a fault has got over it.
_LINE_LENGTH = 2000
_DETAIL_LENGTH = 300
_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_STATUS = r"(?:error|status|code|http(?:/[\d.]+)?)\W{{0,6}}(?:{0})\b(?![.:]\d)"
# What providers and HTTP libraries say, whichever tool passes it on. The first that matches a line names its fault.
_COMMON: dict[Reason, str] = {
    "rate_limit": _STATUS.format("429|402")
    + r"|too many requests|rate.?limit(?:ed|.?error|.exceeded|.reached)|(?:usage|quota) (?:limit|exceeded)"
    + r"|insufficient.quota|resource.exhausted|exceeded your current quota|credit balance|exceed.{0,40} rate limit",
    "auth": _STATUS.format("401|403")
    + r"|401 unauthori[sz]ed|403 forbidden|authentication.?(?:error|failed)|(?:invalid|incorrect|missing).{0,3}api.?key"
    + r"|api.?key.{0,8}(?:invalid|not valid)|not logged in",
    "outage": _STATUS.format("50[0234]|529")
    + r"|overloaded|internal.?server.?error|bad gateway|service.?unavailable|gateway time-?out|gateway could not conn"
    + r"|connection.?(?:error|refused|reset|closed)|econn(?:refused|reset)|enotfound|eai_again|socket hang up"
    + r"|fetch failed|could not resolve host|stream (?:disconnected|ended|closed)|premature close|incomplete.?read"
    + r"|incomplete chunked read|other side closed|transfer closed with",
}
# The project's tests may be about the very same errors.
_OF_TESTS = re.compile(r"(?i:assert|\btests?[_/]|[_./]test\b|\.spec\b)|^\W*(?:FAIL|PASS|not ok\b|ok \d|E )")
# In a report of a fault, unlike in prose or a log, a word at most comes before it, or else an error's label.
_REPORTS = re.compile(
    r"(?i)\W*(?:\S+\s+)?\S*$|\W*(?:\S+\s+){0,3}?\S*(?:(?:error|exception|fatal|failed)\W?:|curl: \(\d+\))"
)
_LOGS = re.compile(r"\b(?:WARN(?:ING)?|INFO|DEBUG)\b")


@dataclass(frozen=True)
class Fault:
    reason: Reason
    detail: str
    is_certain: bool = False  # It is the tool's last message, or a late one that its manifest knows.
    is_mention: bool = False  # The line has a fault's words, but does not read as an error.

    @property
    def is_providers(self) -> bool:
        return self.reason not in ("tool_failed", "no_result")


def provider_fault(manifest: Manifest, output: str, prompt: str, redact: Callable[[str], str]) -> Fault | None:
    """The last fault of its provider that the tool printed. Some tools echo the prompt, which does not count."""
    echoed = " ".join(prompt.split())
    lines = [(age, line) for age, line in _last_lines(redact(output)) if line not in echoed]
    for age, line in lines:
        for reason in _COMMON:
            if (pattern := getattr(manifest.faults, reason)) and (found := re.search(pattern, line)):
                return Fault(reason, _around(found), is_certain=age < _RECENT)
    return min(_in_common_words(lines, echoed), key=lambda fault: fault.is_mention, default=None)


def _in_common_words(lines: Sequence[tuple[int, str]], prompt: str) -> Iterator[Fault]:
    for age, line in lines:
        for reason, pattern in _COMMON.items():
            if (found := re.search(pattern, line, re.IGNORECASE)) and not _OF_TESTS.search(line):
                before = line[: found.start()]
                is_error = bool(_REPORTS.match(before)) and not _LOGS.search(before)
                is_topic = re.search(pattern, prompt, re.IGNORECASE)  # Then the project prints such errors itself.
                yield Fault(reason, _around(found), age == 0 and is_error and not is_topic, is_mention=not is_error)


def explained(own: Fault, printed: Fault | None, missing_keys: Sequence[str]) -> Fault:
    """The best reason for a session that gave no result. `own` says only how it ended."""
    if printed and printed.is_mention and own.reason == "no_result":
        printed = None
    if missing_keys and (printed.reason == "auth" if printed else own.reason == "tool_failed"):
        return Fault("no_key", f"{missing_keys[0]} {(printed or own).detail}")
    return printed or own


def last_line(output: str, redact: Callable[[str], str]) -> str:
    return next((line[:200] for _, line in _last_lines(redact(output))), "")


def _last_lines(output: str) -> Iterator[tuple[int, str]]:
    """Newest first, each with how many messages came after it. The lines of a stack trace are no messages."""
    age = 0
    for line in reversed([*filter(str.strip, _COLOURS.sub("", output).splitlines())][-_LINES:]):
        yield age, " ".join(line[:_LINE_LENGTH].split())
        age += line[0] not in " \t}"


def _around(found: re.Match[str]) -> str:
    start = 0 if found.end() <= _DETAIL_LENGTH else max(0, found.start() - _DETAIL_LENGTH // 3)
    return found.string[start : start + _DETAIL_LENGTH]
