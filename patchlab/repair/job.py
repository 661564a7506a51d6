"""The settings of a repair. Flags give them first; a profile, and then a chat's commands, may overrule those."""

import os
from collections.abc import Mapping
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from patchlab.errors import UsageError

RuntimeName = Literal["search", "agentless", "deepagents"]
ProviderName = Literal["keyword", "hybrid", "graph"]
Cap = Annotated[int, Meta(ge=-1)]
Amount = Annotated[float, Meta(ge=-1, le=1e6)]
Seconds = Annotated[float, Meta(gt=0, le=1e6)]
Price = Annotated[float, Meta(ge=0, le=1e6)]

NO_CAP = -1

_DEFAULT_MODELS = {
    "ANTHROPIC_API_KEY": "claude-sonnet-4-5",
    "OPENAI_API_KEY": "gpt-5",
}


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

    @property
    def chosen_model(self) -> str | None:
        return self.model or next((name for key, name in _DEFAULT_MODELS.items() if os.environ.get(key)), None)

    @property
    def chosen_runtime(self) -> RuntimeName:
        return self.runtime or ("deepagents" if self.chosen_model else "search")

    def but(self, changes: Mapping[str, object]) -> "Job":
        try:
            return msgspec.convert(msgspec.to_builtins(self) | changes, Job, strict=False)
        except msgspec.ValidationError as error:
            raise UsageError(f"{error}.", "documents/repair.md lists the settings.") from error
