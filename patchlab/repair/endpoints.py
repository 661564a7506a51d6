"""Which server a model's name leads to."""

import os
import re
from dataclasses import dataclass

from msgspec import structs

from patchlab.errors import UsageError
from patchlab.repair.budget import price_of
from patchlab.repair.job import Job
from patchlab.repair.model_lists import PROVIDERS, NoDefault, default_model


class NoKey(UsageError):
    pass


@dataclass(frozen=True)
class Endpoint:
    kind: str
    model: str
    url: str | None  # None is its maker's own.

    @property
    def key_variable(self) -> str:
        return f"{self.kind.upper()}_API_KEY"


def with_model(job: Job) -> Job:
    """If it names no model, the server is asked which ones the key can use."""
    if job.model or not (kind := job.default_maker):
        return job
    try:
        name = default_model(PROVIDERS[kind].at(_url_of(job, kind)))
    except NoDefault as error:
        raise UsageError(str(error), f"Pass --model {kind}:NAME.") from error
    return structs.replace(job, model=name if _parts_of(name) == (kind, name) else f"{kind}:{name}")


def endpoint_of(job: Job) -> Endpoint:
    if not (name := with_model(job).model):
        hint = "Set ANTHROPIC_API_KEY or OPENAI_API_KEY, pass --model and --base-url, or use `--runtime search`."
        raise NoKey(f"The runtime {job.chosen_runtime} needs a model.", hint)
    kind, model = _parts_of(name)
    endpoint = Endpoint(kind, model, _url_of(job, kind))
    if not (endpoint.url or os.environ.get(endpoint.key_variable)):
        raise NoKey(f"{endpoint.key_variable} is not set.", "Set it, or pass --base-url for a local server.")
    return endpoint


def has_key(job: Job) -> bool:
    """Or needs none."""
    try:
        endpoint_of(job)
    except NoKey:
        return False
    return True


def model_jobs(job: Job) -> list[Job]:
    """The job, and then the same for each fallback. A key goes only to the server that it was set up for."""
    first, jobs = _parts_of(job.model)[0] if job.model else job.default_maker, [job]
    for text in job.fallbacks:
        name, url = [*re.split(r"@(?=\w+://)", text, maxsplit=1), ""][:2]
        kind, model = _parts_of(name)
        if not model.strip():
            raise UsageError(f"--fallback '{text}' names no model.", "Write [openai:|anthropic:]NAME[@URL].")
        other = structs.replace(job, model=name, base_url=job.base_url if first in (kind, None) else None)
        if url and url != _url_of(other, kind):
            other = structs.replace(other, base_url=url, with_key=False)
        if price_of(unpriced := structs.replace(other, price=None), 1, 1) is not None:  # --price is the first model's.
            other = unpriced
        jobs.append(other)
    return jobs


def _parts_of(name: str) -> tuple[str, str]:
    kind, _, model = name.partition(":")
    if kind in ("openai", "anthropic"):
        return kind, model
    return "anthropic" if name.startswith("claude") else "openai", name


def _url_of(job: Job, kind: str) -> str | None:
    url = job.base_url or os.environ.get(f"{kind.upper()}_BASE_URL") or None
    if url and not re.fullmatch(r"https?://[^\s/]+\S*", url):
        raise UsageError(f"'{url}' is not an address.", "It should look like http://HOST:PORT/v1.")
    return url
