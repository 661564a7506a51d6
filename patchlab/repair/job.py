"""The settings of a repair. Weakest first: a profile, a custom command, the flags, and what is typed in a chat."""

from collections.abc import Mapping
from typing import Annotated, Literal, get_args

import msgspec
from msgspec import Meta, Struct

from patchlab.errors import UsageError
from patchlab.repair.model_lists import first_with_key

RuntimeName = Literal["search", "agentless", "deepagents"]
ProviderName = Literal["keyword", "hybrid", "graph"]
Cap = Annotated[int, Meta(ge=-1)]
Amount = Annotated[float, Meta(ge=-1, le=1e6)]
Seconds = Annotated[float, Meta(gt=0, le=1e6)]
Price = Annotated[float, Meta(ge=0, le=1e6)]

NO_CAP = -1


class Job(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    test_command: str | None = None
    allowed_commands: tuple[str, ...] = ()
    hang_after: Seconds = 10
    test_timeout: Seconds = 600
    test_memory: Annotated[int, Meta(ge=64, le=2**24)] = 2048
    unreproduced: bool = False

    runtime: RuntimeName | None = None
    attempts: Annotated[int, Meta(ge=1, le=100)] = 3
    subagents: bool = True
    model: str | None = None
    base_url: str | None = None
    with_key: bool = True  # False for a fallback's own server, which the maker's key is not meant for.
    fallbacks: tuple[str, ...] = ()  # Models, each perhaps with @URL.
    live_check: bool = True

    provider: ProviderName = "hybrid"
    context_paths: tuple[str, ...] = ()
    max_context_files: Annotated[int, Meta(ge=1, le=50)] = 5
    instructions: bool = True
    instruction_paths: tuple[str, ...] = ()

    max_responses: Cap = 30
    max_tokens: Cap = 500_000
    max_answer_tokens: Annotated[int, Meta(ge=1)] = 8192
    max_cost: Amount = NO_CAP
    max_seconds: Amount = 900
    price: tuple[Price, Price] | None = None

    def __post_init__(self) -> None:
        if any(NO_CAP < cap < 0 for cap in (self.max_cost, self.max_seconds)):
            raise ValueError("A budget is 0 or more, or else -1 for none")

    @property
    def default_maker(self) -> str | None:
        return first_with_key(["anthropic", "openai"])

    @property
    def model_description(self) -> str | None:
        return self.model or (self.default_maker and f"the default for {self.default_maker.upper()}_API_KEY")

    @property
    def chosen_runtime(self) -> RuntimeName:
        return self.runtime or ("deepagents" if self.model or self.fallbacks or self.default_maker else "search")

    def but(self, changes: Mapping[str, object]) -> "Job":
        try:
            return msgspec.convert(msgspec.to_builtins(self) | changes, Job, strict=False)
        except msgspec.ValidationError as error:
            problem, _, name = str(error).removesuffix("`").partition(" - at `$.")
            choices = {"runtime": get_args(RuntimeName), "provider": get_args(ProviderName)}.get(name)
            problem = f"It is one of {', '.join(choices)}" if choices else problem
            problem = problem.replace("`int`", "a whole number").replace("`float`", "a number").replace("`str`", "text")
            start = f"{changes[name]!r} will not do for {name}. " if name in changes else ""
            raise UsageError(f"{start}{problem}.", "`patchlab-repair repair --help` lists the settings.") from error
