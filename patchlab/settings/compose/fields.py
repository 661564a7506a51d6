"""A service's fields, from their several spellings to one, and then to their types."""

import os
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from patchlab.settings.compose.documents import Override, listed, mapping
from patchlab.settings.compose.model import Build, Health, PortMapping, Volume

PRIVILEGES = ("privileged", "cap_add", "devices", "security_opt", "pid", "ipc", "sysctls", "userns_mode", "gpus")
_UNITS = {"h": 3600, "m": 60, "s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_MOST_PORTS = 32  # Of one range.


def path_in(folder: Path, name: Any) -> Path:
    name = text(name, "a path").replace("\\", "/")
    return Path(os.path.normpath(f"/{name}" if name.startswith("~") else folder / name))


def text(value: Any, what: str) -> str:
    if not isinstance(value, str) or "\0" in value:
        raise ValueError(f"{what} is not text")
    return value


def optional_text(entry: Mapping[str, Any], key: str) -> str | None:
    return text(entry[key], f"`{key}`") if entry.get(key) else None


def is_true(value: Any) -> bool:
    return str(value).lower() in ("true", "yes", "y", "on")


def normalised(service: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """In forms that merge rightly, and with paths that no longer depend on the file."""
    forms: dict[str, Callable[[Any], Any]] = {
        "environment": _assignments,
        "depends_on": _by_name,
        "networks": _by_name,
        "profiles": listed,
        "build": lambda value: _build(value, folder),
        "env_file": lambda value: [_env_file(one, folder) for one in listed(value)],
        "volumes": lambda value: [_volume(one, folder) for one in listed(value)],
    }
    result = dict(service)
    for key in forms.keys() & service.keys():
        try:
            if not isinstance(value := service[key], Override):
                result[key] = None if value is None else forms[key](value)
            elif value.value is not None:
                result[key] = Override(forms[key](value.value))
        except ValueError as error:
            raise ValueError(f"`{key}`: {error}") from error
    return result


def _assignments(value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return value
    found: dict[str, Any] = {}
    for one in listed(value):
        name, equals, rest = ("", "", "") if isinstance(one, dict) else text(one, "an entry").partition("=")
        found |= one if isinstance(one, dict) else {name.strip(): rest if equals else None}
    return found


def _by_name(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {text(name, "a name"): {} for name in listed(value)}


def _build(value: Any, folder: Path) -> dict[str, Any]:
    entry = dict(value) if isinstance(value, dict) else {"context": value}
    if entry.get("context") and not isinstance(entry["context"], Override):
        entry["context"] = str(path_in(folder, entry["context"]))
    if isinstance(entry.get("args"), list):
        entry["args"] = _assignments(entry["args"])
    return entry | {"folder": str(folder)}


def _env_file(value: Any, folder: Path) -> dict[str, Any]:
    entry = value if isinstance(value, dict) else {"path": value}
    return entry | {"path": path_in(folder, entry.get("path"))}


def _volume(value: Any, folder: Path) -> Volume:
    if isinstance(value, dict):
        source, target, bind = optional_text(value, "source"), value.get("target"), value.get("type") == "bind"
    else:
        parts = re.split(r"(?<!^[A-Za-z]):|:(?!\\)", text(value, "an entry"))  # C:\ is one part.
        source, target = (parts[0], parts[1]) if len(parts) > 1 else (None, parts[0])
        bind = bool(source and re.search(r"^[.~]|[/\\]", source))
    target = os.path.normpath("/" + text(target, "a target").strip("/"))
    return Volume(target, path_in(folder, source)) if bind else Volume(target, name=source or None)


def build_of(value: Any, variables: Mapping[str, str]) -> Build | None:
    if not value:
        return None
    context = Path(value.get("context") or value["folder"])
    return Build(
        context,
        path_in(context, value.get("dockerfile") or "Dockerfile"),
        optional_text(value, "dockerfile_inline"),
        resolved(value.get("args"), variables),
        optional_text(value, "target"),
    )


def resolved(value: Any, variables: Mapping[str, str]) -> dict[str, str]:
    """A name with no value takes the variable of that name, if there is one."""
    given = {name: variables.get(name) if one is None else one for name, one in mapping(value, "a list").items()}
    return {name: text(one, f"the value of {name}") for name, one in given.items() if one is not None}


def words(value: Any, what: str) -> tuple[str, ...] | None:
    if value is None:
        return None
    if isinstance(value, list):
        return tuple(text(word or "", f"a word of `{what}`") for word in value)
    try:
        return tuple(shlex.split(text(value, "it").replace("\\\n", " ")))
    except ValueError as error:
        raise ValueError(f"`{what}`: {str(error).lower()}") from error


def health_of(value: Any) -> Health | None:
    if not (entry := mapping(value, "`healthcheck`")):
        return None
    test = entry.get("test")
    kind, *rest = ("CMD-SHELL", test) if isinstance(test, str) else words(test, "healthcheck") or ("",)
    commands = {"": None, "NONE": (), "CMD": tuple(rest), "CMD-SHELL": ("/bin/sh", "-c", " ".join(rest))}
    retries = int(given) if (given := str(entry.get("retries"))).isdecimal() else 3
    seconds = _seconds(entry.get("start_period")) + (_seconds(entry.get("interval")) or 30) * retries
    return Health(() if is_true(entry.get("disable")) else commands.get(kind, (kind, *rest)), seconds)


def _seconds(value: Any) -> float:
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(r"(\d+\.?\d*)([mun]?s|h|m)", str(value)))


def ports_of(value: Any) -> Iterator[PortMapping]:
    for one in listed(value):
        if isinstance(one, dict):
            published, target, protocol = one.get("published"), one.get("target"), one.get("protocol")
        else:
            numbers, _, protocol = text(one, "a port").partition("/")
            *_, published, target = ["", *numbers.split(":")]
        if str(protocol or "tcp").lower() == "tcp":
            inner, outer = _port_range(target), _port_range(published)
            yield from (PortMapping(port, outer[at] if at < len(outer) else None) for at, port in enumerate(inner))


def _port_range(value: Any) -> range:
    if value in (None, "", "0"):
        return range(0)
    found = re.fullmatch(r"([0-9]{1,5})(?:-([0-9]{1,5}))?", text(value, "a port").strip())
    if not found or not 0 < int(found[1]) <= int(found[2] or found[1]) < 2**16:
        raise ValueError("a port is not a number from 1 to 65535")
    return range(int(found[1]), int(found[2] or found[1]) + 1)[:_MOST_PORTS]
