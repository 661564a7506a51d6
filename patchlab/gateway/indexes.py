"""The package indexes that the user's own settings point to. Patchlab knows none of its own."""

import configparser
import io
import logging
import os
import re
import tomllib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit
from xml.etree import ElementTree

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from patchlab.errors import PatchlabError
from patchlab.settings.documents import read_settings_file
from patchlab.settings.hosts import Origin, parse_origin

log = logging.getLogger(__name__)

_PIP = ("PIP_INDEX_URL", "UV_DEFAULT_INDEX")
_PIP_EXTRA = ("PIP_EXTRA_INDEX_URL",)
_UV = ("UV_DEFAULT_INDEX",)
_NPM = ("NPM_CONFIG_REGISTRY",)
_YARN = ("YARN_NPM_REGISTRY_SERVER",)
_GO = ("GOPROXY",)

# A setting's text, and the variables that give it to the sandbox's package managers.
Setting = tuple[object, tuple[str, ...]]

_VARIABLES = {
    "UV_DEFAULT_INDEX": _UV,
    "UV_INDEX_URL": _UV,
    "UV_INDEX": ("UV_INDEX",),
    "UV_EXTRA_INDEX_URL": ("UV_EXTRA_INDEX_URL",),
    "PIP_INDEX_URL": _PIP,
    "PIP_EXTRA_INDEX_URL": _PIP_EXTRA,
    "NPM_CONFIG_REGISTRY": _NPM,
    "npm_config_registry": _NPM,
    "YARN_NPM_REGISTRY_SERVER": _YARN,
    "GOPROXY": _GO,
}


@dataclass(frozen=True)
class Indexes:
    origins: list[Origin]
    variables: dict[str, str]  # Without the logins in them.


def find_indexes() -> Indexes:
    origins: list[Origin] = []
    variables: dict[str, str] = {}
    for text, names in _settings():
        urls = []
        for url in re.findall(r"""https?://[^\s,|"']+""", text if isinstance(text, str) else ""):
            with suppress(ValueError):
                if not (origin := parse_origin(url)).is_loopback:
                    origins.append(origin)
                    parts = urlsplit(url)
                    urls.append(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}")
        for name in names if urls else ():
            variables.setdefault(name, ("," if names == _GO else " ").join(urls))
    return Indexes(list(dict.fromkeys(origins)), variables)


def _settings() -> Iterator[Setting]:
    """Strongest first."""
    yield from ((os.environ.get(name), names) for name, names in _VARIABLES.items())
    for path, read in _files():
        if os.path.isfile(path):  # noqa: PTH113 (Path's raises in a folder that cannot be entered)
            try:
                yield from read(io.TextIOWrapper(io.BytesIO(read_settings_file(Path(path))), "utf-8-sig").read())
            except (PatchlabError, ValueError, TypeError, AttributeError, SyntaxError, YAMLError, configparser.Error):
                # The parser's own message may quote a line with a token in it.
                log.warning("%s cannot be read, so the package indexes in it are not allowed.", path)


def _files() -> list[tuple[Path | str, Callable[[str], Iterator[Setting]]]]:
    home, variable = Path.home(), os.environ.get
    folder = Path(variable("XDG_CONFIG_HOME") or home / ".config")
    return [
        (variable("UV_CONFIG_FILE") or folder / "uv/uv.toml", _uv),
        (variable("PIP_CONFIG_FILE") or folder / "pip/pip.conf", _pip),
        (home / ".pip/pip.conf", _pip),
        (variable("NPM_CONFIG_USERCONFIG") or home / ".npmrc", _npm),
        (home / ".yarnrc.yml", _yarn),
        (folder / "go/env", _go),
        (Path(variable("CARGO_HOME") or home / ".cargo", "config.toml"), _cargo),
        (home / ".m2/settings.xml", _maven),
        (home / ".gemrc", _gem),
    ]


def _pip(text: str) -> Iterator[Setting]:
    settings = configparser.RawConfigParser(strict=False)
    settings.read_string(text)
    for section in filter(settings.has_section, ("install", "global")):
        values = {name.replace("_", "-"): value for name, value in settings.items(section)}
        yield values.get("index-url"), _PIP
        yield values.get("extra-index-url"), _PIP_EXTRA


def _uv(text: str) -> Iterator[Setting]:
    settings = tomllib.loads(text)
    indexes = settings.get("index", [])
    yield from ((index.get("url"), _UV) for index in indexes if index.get("default"))
    yield " ".join(index.get("url", "") for index in indexes if not index.get("default")), ("UV_INDEX",)
    for table in (settings, settings.get("pip", {})):
        yield table.get("index-url"), _UV
        yield " ".join(table.get("extra-index-url", [])), ("UV_EXTRA_INDEX_URL",)


def _npm(text: str) -> Iterator[Setting]:
    for scope, url in reversed(re.findall(r"""(?m)^\s*(@[\w.-]+:)?registry\s*=\s*["']?([^\s"']+)""", text)):
        yield url, (f"npm_config_{scope}registry",) if scope else _NPM


def _yarn(text: str) -> Iterator[Setting]:
    settings = YAML(typ="safe").load(text) or {}
    yield settings.get("npmRegistryServer"), _YARN
    yield from ((scope.get("npmRegistryServer"), ()) for scope in settings.get("npmScopes", {}).values())


def _go(text: str) -> Iterator[Setting]:
    yield from ((url, _GO) for url in re.findall(r"(?m)^GOPROXY=(.*)", text))


def _cargo(text: str) -> Iterator[Setting]:
    settings = tomllib.loads(text)
    for table, name in (("source", "registry"), ("registries", "index")):
        yield from ((entry.get(name), ()) for entry in settings.get(table, {}).values())


def _maven(text: str) -> Iterator[Setting]:
    root = ElementTree.fromstring(text or "<settings/>")
    for kind in ("mirror", "repository", "pluginRepository"):
        yield from ((url.text, ()) for url in root.iterfind(f".//{{*}}{kind}/{{*}}url"))


def _gem(text: str) -> Iterator[Setting]:
    yield from ((url, ()) for url in (YAML(typ="safe").load(text) or {}).get(":sources", []))
