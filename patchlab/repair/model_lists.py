"""Which models a key can use, and which of them to take by default.

The starters of aider and mini-swe-agent load this file alone, so it imports only the standard library.
"""

import functools
import http.client
import json
import os
import re
import sys
import urllib.request
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

_SECONDS = 20
_MOST_NAMED = 60


@dataclass(frozen=True)
class Provider:
    name: str
    url: str
    path: str
    families: tuple[str, ...]  # Patterns of the general models' names, most suitable first.
    unlisted: str  # For a server that gives no list, as a proxy or a restricted key may not.
    url_variables: tuple[str, ...]  # As LiteLLM reads them.

    @property
    def key_variable(self) -> str:
        return f"{self.name.upper()}_API_KEY"

    def at(self, url: str | None) -> "Provider":
        return replace(self, url=url.rstrip("/").removesuffix("/v1/messages")) if url else self


PROVIDERS = {
    provider.name: provider
    for provider in (
        Provider(
            "anthropic",
            "https://api.anthropic.com",
            "/v1/models?limit=1000",
            (r"claude-sonnet-[\d-]+", r"claude-opus-[\d-]+", r"claude-haiku-[\d-]+"),
            "claude-sonnet-4-5",
            ("ANTHROPIC_API_BASE", "ANTHROPIC_BASE_URL"),
        ),
        Provider(
            "openai",
            "https://api.openai.com/v1",
            "/models",
            (r"gpt-[\d.]+(o|-sol)?", r"gpt-[\d.]+-terra", r"gpt-[\d.]+o?-(mini|luna)"),
            "gpt-5",
            ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
        ),
        Provider(
            "gemini",
            "https://generativelanguage.googleapis.com/v1beta",
            "/models?pageSize=1000",
            (r"gemini-pro-latest", r"gemini-[\d.]+-pro(-preview)?", r"gemini-[\d.]+-flash"),
            "gemini-2.5-pro",
            ("GEMINI_API_BASE",),
        ),
        Provider(
            "openrouter",
            "https://openrouter.ai/api/v1",
            "/models",
            (r"anthropic/claude-sonnet-[\d.]+", r"~anthropic/claude-sonnet-latest"),
            "~anthropic/claude-sonnet-latest",
            ("OPENROUTER_API_BASE",),
        ),
        Provider(
            "deepseek",
            "https://api.deepseek.com",
            "/models",
            (r"deepseek(-v[\d.]+)?-pro", r"deepseek-.+"),
            "deepseek-flash",
            ("DEEPSEEK_API_BASE",),
        ),
    )
}


class NoList(Exception):
    pass


class NoDefault(Exception):
    pass


@functools.cache
def _listed(provider: Provider, key: str) -> dict[str, bool]:
    """Each model's name, and whether its end has been announced."""
    headers = {
        "anthropic": {"x-api-key": key, "anthropic-version": "2023-06-01"},
        "gemini": {"x-goog-api-key": key},
    }.get(provider.name, {"authorization": f"Bearer {key}"})
    try:
        request = urllib.request.Request(provider.url + provider.path, headers={"user-agent": "patchlab"})
        for name, value in headers.items():
            request.add_unredirected_header(name, value)
        with urllib.request.urlopen(request, timeout=_SECONDS) as response:
            page = json.load(response)
        models = {
            (one.get("id") or one["name"]).removeprefix("models/"): any(
                one.get(field) for field in ("deprecated_at", "shutdown_date", "expiration_date")
            )
            for one in page.get("data") or page["models"]
            if one.get("lifecycle") != "retired"
        }
    except OSError as error:
        raise NoList(str(error)) from error
    except (ValueError, LookupError, TypeError, AttributeError, http.client.HTTPException) as error:
        raise NoList("its answer is not a list of models") from error
    return {name: ending for name, ending in models.items() if name.isprintable()}


def _models(provider: Provider) -> dict[str, bool]:
    return _listed(provider, os.environ.get(provider.key_variable, "").strip())


def _version(name: str) -> tuple[list[int], int]:
    """Dates are no part of it, and of two equals the one without a date is greater."""
    return [int(number) for number in re.findall(r"(?<!\d)\d{1,3}(?!\d)", name)], -len(name)


def default_model(provider: Provider, known: Callable[[str], bool] = lambda name: True) -> str:
    """The newest of the most suitable family. One that is not ending comes first, and then one that is `known`."""
    try:
        models = _models(provider)
    except NoList as error:
        print(f"The server gave no list of models ({error}), so {provider.unlisted} is tried.", file=sys.stderr)
        return provider.unlisted
    for choices in ([name for name, ending in models.items() if not ending], [*models]):
        for family in provider.families:
            if names := [name for name in choices if re.fullmatch(family, name)]:
                return max(names, key=lambda name: (known(name), _version(name)))
    if len(models) == 1:
        return next(iter(models))
    raise NoDefault(f"None of the server's models is a known default. {usable_models(provider)}")


def usable_models(provider: Provider) -> str:
    """A sentence that names them, or nothing if the server does not say."""
    with suppress(NoList):
        names = sorted(_models(provider), key=_version, reverse=True)
        names.sort(key=lambda name: not any(re.fullmatch(family, name) for family in provider.families))
        more = f", and {len(names) - _MOST_NAMED} more" if names[_MOST_NAMED:] else ""
        return f"{provider.key_variable} can use: {', '.join(names[:_MOST_NAMED]) or 'no model'}{more}."
    return ""


def litellm_provider(name: str) -> Provider:
    provider = PROVIDERS[name]
    return provider.at(next(filter(None, map(os.environ.get, provider.url_variables)), None))


def first_with_key(names: Sequence[str]) -> str | None:
    return next((name for name in names if os.environ.get(PROVIDERS[name].key_variable)), None)
