"""Which server a model's name leads to."""

import os
import re
from dataclasses import dataclass

from patchlab.errors import UsageError
from patchlab.repair.job import Job


@dataclass(frozen=True)
class Endpoint:
    kind: str
    model: str
    url: str | None  # None is its maker's own.

    @property
    def key_variable(self) -> str:
        return f"{self.kind.upper()}_API_KEY"


def endpoint_of(job: Job) -> Endpoint:
    if not (name := job.chosen_model):
        hint = "Set ANTHROPIC_API_KEY or OPENAI_API_KEY, pass --model and --base-url, or use `--runtime search`."
        raise UsageError(f"The runtime {job.chosen_runtime} needs a model.", hint)
    kind, _, model = name.partition(":")
    if kind not in ("openai", "anthropic"):
        kind, model = "anthropic" if name.startswith("claude") else "openai", name
    url = job.base_url or os.environ.get(f"{kind.upper()}_BASE_URL") or None
    if url and not re.fullmatch(r"https?://[^\s/]+\S*", url):
        raise UsageError(f"'{url}' is not an address.", "It should look like http://HOST:PORT/v1.")
    endpoint = Endpoint(kind, model, url)
    if not (url or os.environ.get(endpoint.key_variable)):
        raise UsageError(f"{endpoint.key_variable} is not set.", "Set it, or pass --base-url for a local server.")
    return endpoint
