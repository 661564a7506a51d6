"""Reading the package managers' own settings on the host. Each reader notes its indexes, strongest first."""

import base64
import configparser
import functools
import io
import json
import netrc
import os
import re
import tempfile
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from patchlab.context import Context
from patchlab.errors import PatchlabError
from patchlab.gateway.indexes import Indexes, Login, basic
from patchlab.settings.documents import read_settings_file

Variables = Mapping[str, str]
Reader = Callable[[str, Variables, Indexes], None]

# Patchlab installs with uv, so pip's indexes are given to uv too.
_PIP = ("PIP_INDEX_URL", "UV_DEFAULT_INDEX")
_PIP_EXTRA = ("PIP_EXTRA_INDEX_URL", "UV_EXTRA_INDEX_URL")
_UV = ("UV_DEFAULT_INDEX",)
INDEX_VARIABLES = {
    "UV_DEFAULT_INDEX": _UV,
    "UV_INDEX_URL": _UV,
    "UV_INDEX": ("UV_INDEX",),
    "UV_EXTRA_INDEX_URL": ("UV_EXTRA_INDEX_URL",),
    "PIP_INDEX_URL": _PIP,
    "PIP_EXTRA_INDEX_URL": _PIP_EXTRA,
    "NPM_CONFIG_REGISTRY": ("NPM_CONFIG_REGISTRY",),
    "npm_config_registry": ("NPM_CONFIG_REGISTRY",),
    "YARN_NPM_REGISTRY_SERVER": ("YARN_NPM_REGISTRY_SERVER",),
    "GOPROXY": ("GOPROXY",),
}
# Without these, Go would ask the public checksum database about private modules.
_GO_PRIVATE = ("GOPRIVATE", "GONOSUMDB", "GONOPROXY")
_PARSE_ERRORS = (PatchlabError, ValueError, TypeError, AttributeError, SyntaxError, YAMLError, configparser.Error)


def find_indexes(context: Context, given: Mapping[str, str] = {}) -> Indexes:
    """`given` are the user's variables for the sandbox, which outrank those of the host."""
    found, variables = Indexes(), {**context.environment, **given}
    for name, names in INDEX_VARIABLES.items():
        found.add_list(variables.get(name), names, "," if name == "GOPROXY" else " ")
    found.variables |= {name: variables[name] for name in (*_GO_PRIVATE, "PIP_TRUSTED_HOST") if variables.get(name)}
    for path, read in _settings_files(context):
        if os.path.isfile(path):  # noqa: PTH113 (Path's raises in a folder that cannot be entered)
            try:
                read(_read_text(path), variables, found)
            except (*_PARSE_ERRORS, netrc.NetrcParseError):
                # The parser's own message may quote a line with a token in it.
                context.warn(
                    "unreadable_index_settings", f"{path} cannot be read, so the package indexes in it are not used."
                )
    if found.malformed:
        context.warn(
            "malformed_index", "Your settings name a package index whose address is malformed, so it is not used."
        )
    _share_with_pip(found)
    return found


def _read_text(path: Path | str) -> str:
    return io.TextIOWrapper(io.BytesIO(read_settings_file(Path(path))), "utf-8-sig").read()


def _settings_files(context: Context) -> list[tuple[Path | str, Reader]]:
    home, variable = context.home, context.environment.get
    folder, cargo = context.config_home, Path(variable("CARGO_HOME") or home / ".cargo")
    return [
        (variable("UV_CONFIG_FILE") or folder / "uv/uv.toml", _uv),
        (variable("PIP_CONFIG_FILE", ""), _pip),
        (folder / "pip/pip.conf", _pip),
        (home / "Library/Application Support/pip/pip.conf", _pip),
        (home / ".pip/pip.conf", _pip),
        (variable("NPM_CONFIG_USERCONFIG") or home / ".npmrc", _npm),
        (home / ".yarnrc", _classic_yarn),
        (home / ".yarnrc.yml", _yarn),
        (folder / "go/env", _go),
        (cargo / "config.toml", functools.partial(_cargo, cargo / "credentials.toml")),
        (home / ".m2/settings.xml", _maven),
        (home / ".gemrc", _gem),
        (home / ".bundle/config", _bundler),
        (variable("NETRC") or home / ".netrc", _netrc),
    ]


def _share_with_pip(found: Indexes) -> None:
    """Give pip the indexes of uv, so that neither asks a public index for a private name."""
    variables = found.variables
    if "UV_DEFAULT_INDEX" in variables:
        variables.setdefault("PIP_INDEX_URL", variables["UV_DEFAULT_INDEX"])
    if extra := [variables[name] for name in ("UV_INDEX", "UV_EXTRA_INDEX_URL") if name in variables]:
        variables.setdefault("PIP_EXTRA_INDEX_URL", " ".join(extra))
    # pip passes over an index without TLS unless it is told to trust it.
    named = " ".join(variables.get(name, "") for name in ("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL"))
    if plain := re.findall(r"http://([^\s/]+)", named):
        variables["PIP_TRUSTED_HOST"] = " ".join([*variables.get("PIP_TRUSTED_HOST", "").split(), *plain])


def _expanded(text: object, variables: Variables) -> str:
    """${NAME}, as npm, Yarn and Maven each spell it."""
    pattern = r"\$\{(?:env\.)?(\w+)(?:\?|:?-([^}]*))?\}"
    return re.sub(pattern, lambda match: variables.get(match[1]) or match[2] or "", str(text or ""))


def _pip(text: str, _variables: Variables, found: Indexes) -> None:
    settings = configparser.RawConfigParser(strict=False)
    settings.read_string(text)
    for section in filter(settings.has_section, ("install", "global")):
        values = {name.replace("_", "-"): value for name, value in settings.items(section)}
        found.add_list(values.get("index-url"), _PIP)
        found.add_list(values.get("extra-index-url"), _PIP_EXTRA)
        if hosts := values.get("trusted-host", "").split():
            found.variables.setdefault("PIP_TRUSTED_HOST", " ".join(hosts))


def _uv(text: str, variables: Variables, found: Indexes) -> None:
    settings = tomllib.loads(text)
    extra = []
    for index in settings.get("index", []):
        stem = "UV_INDEX_" + re.sub(r"\W", "_", index.get("name", "")).upper()
        user, password = (variables.get(f"{stem}_{part}", "") for part in ("USERNAME", "PASSWORD"))
        url = found.add(index.get("url"), basic(user, password) if user or password else "")
        if index.get("default"):
            found.add_list(url, _UV)
        elif not index.get("explicit"):
            extra.append(url)
    found.add_list(" ".join(extra), ("UV_INDEX",))
    for table in (settings, settings.get("pip", {})):
        found.add_list(table.get("index-url"), _UV)
        found.add_list(" ".join(table.get("extra-index-url", [])), ("UV_EXTRA_INDEX_URL",))


def _npm(text: str, variables: Variables, found: Indexes) -> None:
    """These go into a file, since a variable would outrank the project's own .npmrc."""
    pairs = re.findall(r"""(?m)^[ \t]*([^\s;#=]+)[ \t]*=[ \t]*["']?([^\s"']+)""", text)
    settings = {name: _expanded(value, variables) for name, value in pairs}
    registries = {name: found.add(url) for name, url in settings.items() if re.fullmatch(r"(@\S+:)?registry", name)}
    if lines := [f"{name}={url}\n" for name, url in registries.items() if url]:
        found.files[".npmrc"] = "".join(lines)
    for place in dict.fromkeys(name.rpartition(":")[0] for name in settings if re.match("//.+:", name)):
        plain = any(not one.secure and place.split("/")[2] in (one.host, str(one)) for one in found.origins)
        if authorization := _npm_login(settings, f"{place}:"):
            found.add(f"{'http' if plain else 'https'}:{place}", authorization)
    found.add(registries.get("registry"), _npm_login(settings, ""))


def _npm_login(settings: Mapping[str, str], start: str) -> str:
    token, pair, user, password = (
        settings.get(start + name) for name in ("_authToken", "_auth", "username", "_password")
    )
    if token or pair:
        return f"Bearer {token}" if token else f"Basic {pair}"
    return basic(user, base64.b64decode(password).decode()) if user and password else ""


def _classic_yarn(text: str, _variables: Variables, found: Indexes) -> None:
    pairs = re.findall(r"""(?m)^"?((?:@[\w.-]+:)?registry)"? +"?([^\s"]+)""", text)
    if lines := [f"{json.dumps(name)} {json.dumps(url)}\n" for name, given in pairs if (url := found.add(given))]:
        found.files[".yarnrc"] = "".join(lines)


def _yarn(text: str, variables: Variables, found: Indexes) -> None:
    def add(url: object, table: Mapping[str, Any]) -> str:
        token, pair = (_expanded(table.get(name), variables) for name in ("npmAuthToken", "npmAuthIdent"))
        login = basic(*pair.split(":", 1)) if ":" in pair else pair and f"Basic {pair}"
        return found.add(re.sub("^//", "https://", _expanded(url, variables)), f"Bearer {token}" if token else login)

    settings, name = YAML(typ="safe").load(text) or {}, "npmRegistryServer"
    scopes = {scope: add(table.get(name), table) for scope, table in settings.get("npmScopes", {}).items()}
    kept = {
        name: add(settings.get(name), settings),
        "npmScopes": {scope: {name: url} for scope, url in scopes.items() if url},
        "unsafeHttpWhitelist": settings.get("unsafeHttpWhitelist"),
    }
    for url, table in settings.get("npmRegistries", {}).items():
        add(url, table)
    if any(kept.values()):
        found.files[".yarnrc.yml"] = json.dumps({name: value for name, value in kept.items() if value})


def _go(text: str, _variables: Variables, found: Indexes) -> None:
    settings = dict(re.findall(r"(?m)^(\w+)=(.+)", text))
    found.add_list(settings.get("GOPROXY"), ("GOPROXY",), ",")
    found.variables = {name: settings[name] for name in _GO_PRIVATE if name in settings} | found.variables


def _cargo(credentials: Path, text: str, variables: Variables, found: Indexes) -> None:
    settings, lines = tomllib.loads(text), []
    saved = tomllib.loads(_read_text(credentials)).get("registries", {}) if credentials.is_file() else {}
    for name, entry in settings.get("registries", {}).items():
        token = variables.get(f"CARGO_REGISTRIES_{name.upper().replace('-', '_')}_TOKEN")
        token = token or saved.get(name, {}).get("token") or entry.get("token", "")
        if url := found.add(entry.get("index"), token):
            lines += [f"[registries.{json.dumps(name)}]", f"index = {json.dumps(url)}"]
            # Cargo gives up on an index that wants a login unless it has something to send.
            lines += ['token = "patchlab-placeholder"', 'credential-provider = "cargo:token"'] if token else []
    sources = settings.get("source", {})
    urls = {name: url for name, entry in sources.items() if (url := found.add(entry.get("registry")))}
    for name, entry in sources.items():
        if (other := entry.get("replace-with")) in {*urls, *settings.get("registries", {})}:
            lines += [f"[source.{json.dumps(name)}]", f"replace-with = {json.dumps(other)}"]
        elif name in urls:
            lines.append(f"[source.{json.dumps(name)}]")
        lines += [f"registry = {json.dumps(urls[name])}"] if name in urls else []
    if lines:
        found.files[".cargo/config.toml"] = "\n".join(lines) + "\n"


def _maven(text: str, variables: Variables, found: Indexes) -> None:
    """Servers, proxies and a profile's properties are left out, since they hold passwords."""
    root = ElementTree.fromstring(text or "<settings/>")
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    logins = {
        server.findtext("id"): basic(
            *(_expanded(server.findtext(part), variables) for part in ("username", "password"))
        )
        for server in root.iterfind("servers/server[password]")
    }
    places = [one for kind in ("mirror", "repository", "pluginRepository") for one in root.iterfind(f".//{kind}[url]")]
    for place in places:
        for url in place.iterfind("url"):
            given = _expanded(url.text, variables)
            clean = found.add(given, logins.get(place.findtext("id"), ""))
            url.text = clean or re.sub(r"(?<=://).*@", "", url.text or "")
    for profile in root.iterfind("profiles/profile"):
        profile[:] = [one for one in profile if one.tag in ("id", "activation", "repositories", "pluginRepositories")]
    kept = ElementTree.Element("settings")
    kept.extend(one for one in root if one.tag in ("mirrors", "profiles", "activeProfiles"))
    if places:
        found.files[".m2/settings.xml"] = ElementTree.tostring(kept, encoding="unicode")


def _gem(text: str, _variables: Variables, found: Indexes) -> None:
    if urls := [url for one in (YAML(typ="safe").load(text) or {}).get(":sources", []) if (url := found.add(one))]:
        found.files[".gemrc"] = f":sources: {json.dumps(urls)}\n"


def _bundler(text: str, _variables: Variables, found: Indexes) -> None:
    settings = YAML(typ="safe").load(text) or {}
    mirrors = {name: found.add(url) for name, url in settings.items() if name.startswith("BUNDLE_MIRROR__")}
    for name, value in settings.items():
        # A host's login is under its name, with two underscores for a dot and three for a dash.
        if re.fullmatch(r"BUNDLE_(?!(MIRROR|BUILD|LOCAL|GEM)__)[A-Z0-9]+(_{2,3}[A-Z0-9]+)+", name):
            host = name.removeprefix("BUNDLE_").lower().replace("___", "-").replace("__", ".")
            if any(origin.host == host for origin in found.origins):
                found.add(f"https://{host}", basic(*str(value).partition(":")[::2]))
    if lines := [f"{name}: {json.dumps(url)}\n" for name, url in mirrors.items() if url]:
        found.files[".bundle/config"] = "".join(["---\n", *lines])


def _netrc(text: str, _variables: Variables, found: Indexes) -> None:
    """Only for hosts that are known to be indexes: the file has logins for much else."""
    if not found.folders:
        return
    with tempfile.TemporaryFile("w+") as file:  # The parser takes only a file's name, and no byte order mark.
        file.write(text)
        file.seek(0)
        hosts = netrc.netrc(f"/dev/fd/{file.fileno()}").hosts
    for origin, folders in found.folders.items():
        if entry := hosts.get(origin.host):
            found.logins += [Login(origin, folder, basic(entry[0], entry[2] or "")) for folder in folders]
