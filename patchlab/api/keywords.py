"""The keywords of the API's calls, which are the flags' names. None or an empty list is as if left out."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict, TypeVar

from patchlab.errors import UsageError
from patchlab.records.lab import Network

T = TypeVar("T")
PathText = str | os.PathLike[str]
Texts = str | Sequence[str]
Paths = PathText | Sequence[PathText]
Amount = str | float | None  # Seconds, bytes or cores, or text such as "10m" or "4g".


class TrustKeywords(TypedDict, total=False):
    strict_trust: bool
    allow_untrusted_manifests: bool


class _Resources(TrustKeywords, total=False):
    env: Texts | Mapping[str, str | None]  # NAME=VALUE, or a NAME (or None) that passes on your value.
    memory: Amount


class AgentKeywords(_Resources, total=False):
    context: Paths
    network: Network | None
    allow_host: Texts
    allow_private_host: Texts
    host_port: int | Sequence[int | str]
    cpus: Amount
    timeout: Amount
    user_setup: bool | None
    tool_arguments: Sequence[str] | None  # What follows `--`.


class CheckKeywords(AgentKeywords, total=False):
    image: str | None


class _WorkspaceKeywords(AgentKeywords, total=False):
    mount: Texts
    include: Texts
    exclude: Texts
    scope: Texts
    include_secrets: bool | None
    allow_secret: Texts
    copy: Texts
    image: str | None
    install: bool | None
    remember: bool
    pids_limit: int | str | None
    test: Texts


class SessionKeywords(_WorkspaceKeywords, total=False):
    tool: str | None
    prompt: str | None
    detach: bool
    no_interactive: bool
    history: int | None
    port: int | str | Sequence[int | str]
    allow_socket_mount: bool
    deny_socket_mount: bool
    force_rebuild: bool
    blkio_weight: int | str | None
    verify: bool


class _StartKeywords(TypedDict, total=False):
    from_: str | None
    pr: int | str | None
    issue: int | PathText | None


class CreateKeywords(SessionKeywords, _StartKeywords, total=False):
    conversation: bool  # As `detach`, but a tool that can take further messages is started so that it does.


class RunKeywords(_WorkspaceKeywords, _StartKeywords, total=False):
    source: Paths
    name: str | None
    tool: Texts  # Several race each other.
    planner: str | None
    reviewer: str | None
    fallback: Texts
    retries: int | None
    token_budget: int | None


class ReplayKeywords(TrustKeywords, total=False):
    env: Texts | Mapping[str, str | None]
    accept: Texts
    out: PathText | None


class VerifyKeywords(ReplayKeywords, total=False):
    test: Texts
    scope: Texts
    code: Texts
    reruns: int | None
    timeout: Amount
    verifier: str | None
    fallback: Texts
    task: str | None
    patched_dependencies: bool | None
    exhaustive: bool | None
    install: bool | None
    tool: str | None
    image: str | None
    network: Literal["none", "open"] | None
    memory: Amount


class PoolKeywords(TrustKeywords, total=False):
    task: Texts  # Ids, or parts of them.
    jobs: int | None
    scheduler: str | None
    retry: bool


class BenchRunKeywords(PoolKeywords, AgentKeywords, total=False):
    tool: str | None
    agent: str | None
    name: str | None
    attempts: int | None
    afresh: bool


class TaskKeywords(TrustKeywords, total=False):
    test: Texts
    image: str | None
    install: bool | None
    code: Texts
    timeout: Amount
    jobs: int | None


class ThresholdKeywords(TypedDict, total=False):
    min_solved: Amount  # From 0 to 1, or such as "60%".
    min_bound: Amount
    min_pass_at: Texts | Mapping[int, float | str]
    max_time: Amount
    max_cost: Amount
    max_faults: int | None
    min_reproduced: Amount
    min_patched: Amount
    min_validated: Amount
    max_tokens: int | None
    max_cost_per_solved: Amount


class Keywords:
    """Reads one call's keywords. A bad value is a UsageError that names the flag."""

    def __init__(self, values: Mapping[str, Any], kind: type | None = None) -> None:
        """`kind` is the TypedDict that has the names."""
        if kind and (unknown := sorted(values.keys() - kind.__annotations__.keys())):
            import difflib

            nearest = difflib.get_close_matches(unknown[0], kind.__annotations__, n=1, cutoff=0)
            raise UsageError(f"There is no keyword `{unknown[0]}` here.", f"The nearest is `{nearest[0]}`.")
        self._values = values

    def __getitem__(self, name: str) -> Any:
        return self._values.get(name)

    def including(self, **more: object) -> "Keywords":
        return Keywords({**self._values, **more})

    def one(self, name: str, parse: Callable[[str], T]) -> T | None:
        return None if self[name] is None else _parsed(name, self[name], parse)

    def many(self, name: str, parse: Callable[[str], T]) -> tuple[T, ...]:
        value = self[name]
        if isinstance(value, Mapping):
            value = [key if text is None else f"{key}={text}" for key, text in value.items()]
        listed = () if value is None else [value] if isinstance(value, str | int | os.PathLike) else value
        return tuple(_parsed(name, one, parse) for one in listed)

    def number(self, name: str, least: int, most: int = 10**9) -> int | None:
        from patchlab.settings.values import parse_whole_number

        return self.one(name, lambda text: parse_whole_number(text, least, most))

    def choice(self, name: str, choices: Sequence[T]) -> T | None:
        if self[name] is not None and self[name] not in choices:
            raise _invalid(name, f"{self[name]!r} is not one of {', '.join(map(repr, choices))}")
        return next((one for one in choices if one == self[name]), None)

    def refuse_together(self, these: Iterable[str], those: Iterable[str]) -> None:
        """A usage error if one of each group was given."""
        first, second = ([_flag(name) for name in group if self._is_given(name)] for group in (these, those))
        refuse_together(dict.fromkeys(first, True), dict.fromkeys(second, True))

    def _is_given(self, name: str) -> bool:
        return self[name] is not None and self[name] is not False and self[name] not in ((), [])


def refuse_together(these: Mapping[str, object], those: Mapping[str, object]) -> None:
    """A usage error if something of each group is true. The keys are what the message calls them."""
    first, second = ([name for name, value in group.items() if value] for group in (these, those))
    if first and second:
        raise UsageError(f"{first[0]} and {second[0]} cannot be used together.", "Leave out one of them.")


def _parsed(name: str, value: object, parse: Callable[[str], T]) -> T:
    try:
        return parse(os.fspath(value) if isinstance(value, os.PathLike) else str(value))
    except ValueError as error:
        raise _invalid(name, str(error)) from error


def _invalid(name: str, problem: str) -> UsageError:
    return UsageError(
        f"Invalid value for '{_flag(name)}': {problem}.", "Correct it. The command's --help describes it."
    )


def _flag(name: str) -> str:
    return f"--{name.rstrip('_').replace('_', '-')}"
