"""The record of one tool taking over from another, in a run or in a verification."""

from typing import Literal

from msgspec import Struct, field

from patchlab.records.lab import now

Reason = Literal["no_key", "auth", "rate_limit", "outage", "tool_failed", "no_result"]

_WORDS: dict[Reason, str] = {
    "no_key": "has no key",
    "auth": "was refused by its provider",
    "rate_limit": "hit a rate limit or a quota",
    "outage": "got no complete answer from its provider",
    "tool_failed": "failed",
    "no_result": "gave no valid result",
}


class Fallback(Struct, frozen=True, kw_only=True):
    role: str  # A run's role, or `verifier`.
    failed: str
    tool: str  # The one that took over.
    reason: Reason
    detail: str  # What the failed tool printed, or what was wrong. Secrets are redacted.
    hosts: list[str] = []  # Those that the new tool may reach, and the role's first tool may not.
    attempt: int | None = None  # In a run, after the plan.
    session: int | None = None  # In a run, the failed tool's, if it started.
    time: str = field(default_factory=now)

    def __str__(self) -> str:
        reach = f", and may reach {', '.join(self.hosts)}" if self.hosts else ""
        return f"{self.tool} took over as {self.role}{reach}. {self.failed} {_WORDS[self.reason]}: {self.detail}"
