"""Values that flags and settings files spell the same way. Each parser raises ValueError."""

import math
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import ClassVar, Self

from patchlab.context import Context
from patchlab.records.lab import Copy, Port

_UNITS = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40}
_SMALLEST_MEMORY = 6 * 2**20  # Podman refuses less.


def parse_size(value: object) -> int:
    match = re.fullmatch(r"(\d{1,18}(?:\.\d+)?) *(?:([kmgt])i?)?b?", str(value).strip().lower())
    size = int(float(match[1]) * _UNITS[match[2] or ""]) if match else None
    if size is None or size >= 2**62:
        raise ValueError(f"'{value}' is not a size; write bytes, or a number with k, m or g, such as 4g")
    return size


def parse_memory(value: object) -> int:
    size = parse_size(value)
    if 0 < size < _SMALLEST_MEMORY:
        raise ValueError(f"'{value}' is under 6m, the least that Podman takes; add a unit, such as 4g")
    return size


def parse_cpus(value: object) -> float:
    text = str(value).strip()
    if not re.fullmatch(r"\d{1,4}(\.\d*)?|\.\d+", text) or 0 < float(text) < 0.01:
        raise ValueError(f"'{value}' is not a number of cores; write 0.01 or more, or 0 for no limit")
    return float(text)


def parse_whole_number(value: object, least: int, most: int) -> int:
    text = str(value).strip()
    if not re.fullmatch(r"\d{1,10}", text) or not least <= int(text) <= most:
        raise ValueError(f"'{value}' is not a whole number from {least} to {most}")
    return int(text)


def parse_pids(value: object) -> int:
    return parse_whole_number(value, 0, 4_194_304)


def parse_blkio_weight(value: object) -> int:
    return parse_whole_number(value, 10, 1000)


def parse_duration(value: object) -> float:
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) *([smh]?)", str(value).strip().lower())
    if not match:
        raise ValueError(f"'{value}' is not a duration; write seconds, or such as 90s, 10m or 2h")
    return float(match[1]) * {"m": 60, "h": 3600}.get(match[2], 1)


def check_variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError(f"'{name}' is not the name of an environment variable")
    return name


def parse_variable(text: str) -> tuple[str, str | None]:
    """NAME=VALUE, or a NAME whose value is the host's."""
    name, separator, value = text.partition("=")
    return check_variable_name(name), value if separator else None


def split_copy(text: str, *, whole: bool = False) -> tuple[str, str, list[str]]:
    """SRC[:DEST], as SRC, DEST and the parts of DEST. `whole` takes a colon for part of SRC."""
    source, separator, destination = text.rpartition(":")
    if whole or not separator:
        source, destination = text, ""
    parts = [part for part in destination.removeprefix("~/workspace/").split("/") if part not in ("", ".")]
    if not source or destination.startswith("/") or {"..", ".git", "~"} & set(parts) or "\0" in text:
        raise ValueError(f"'{text}' is not SRC[:DEST], with DEST a relative path inside the workspace")
    return source, destination, parts


def parse_copy(context: Context, text: str, start: Path) -> Copy:
    """An empty destination is filled in once the sources are known."""
    source, destination, parts = split_copy(text, whole=(start / text).exists())
    path = context.path(source, start)
    if destination and (destination.endswith("/") or not parts):
        parts.append(path.name)
    return Copy(str(path.parent.resolve() / path.name), "/".join(parts))


def parse_port(value: object) -> Port:
    """[[ADDRESS:]HOST:]CONTAINER. Unless an address is given, only this machine can connect."""
    match = re.fullmatch(r"(?:(?:(\d{1,3}(?:\.\d{1,3}){3}):)?(\d{1,5}):)?(\d{1,5})", str(value).strip())
    if not match or not all(0 < int(port) < 2**16 for port in match.groups()[1:] if port):
        raise ValueError(f"'{value}' is not a port; write 3000, 8080:3000 or 0.0.0.0:8080:3000")
    return Port(match[1] or "127.0.0.1", int(match[2] or match[3]), int(match[3]))


def format_size(size: float) -> str:
    power = min(int(math.log2(size)) // 10, 4) if size >= 1 else 0
    return f"{round(size / 1024**power, 1):g} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"


class Parsed:
    """A field of a settings model that one of the parsers above reads."""

    parser: ClassVar[Callable[[object], float]]

    def __init__(self, value: float) -> None:
        self.value = value

    @classmethod
    def parse(cls, value: object) -> Self:
        return cls(cls.parser(value))


class Size(Parsed):
    parser = parse_size


class Duration(Parsed):
    parser = parse_duration


class Memory(Parsed):
    parser = parse_memory


class Cpus(Parsed):
    parser = parse_cpus


class Pids(Parsed):
    parser = parse_pids


class BlkioWeight(Parsed):
    parser = parse_blkio_weight


def parse_label(text: str) -> str:
    if not text.strip() or len(text) > 80 or not text.isprintable():
        raise ValueError("a name is one line of up to 80 characters")
    return text.strip()


def parse_share(text: str) -> float:
    """From 0 to 1, or a percentage."""
    match = re.fullmatch(r"(\d{1,3}(?:\.\d+)?|\.\d+) *(%?)", text.strip())
    if not match or (share := float(match[1]) / (100 if match[2] else 1)) > 1:
        raise ValueError(f"'{text}' is not a share; write such as 60% or 0.6")
    return share


def parse_command(text: str) -> str:
    if not text.strip() or "\0" in text:
        raise ValueError("the command is empty, or is not text")
    return text


def is_enabled(environment: Mapping[str, str], variable: str) -> bool:
    return environment.get(variable, "").lower() not in ("", "0", "false", "off", "no")


def parse_tool(text: str) -> str:
    """An empty name would stand for the default tool."""
    if not text.strip():
        raise ValueError("a tool's name cannot be empty")
    return text
