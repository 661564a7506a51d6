"""Reading, writing and merging a tool's own JSON and TOML settings."""

import json
import re
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Final

Document = dict[str, Any]
Place = tuple[str, ...]  # The keys and list positions that lead to a value.

ABSENT: Final[Any] = object()
_MOST_BYTES = 64 * 2**20  # Some tools keep their history beside their settings.
_MOST_WITH_COMMENTS = 2**17  # json5 is slow.
_MOST_LEVELS = 50


class Unreadable(Exception):
    """Its message names the cause, and quotes no value."""


def read_document(path: Path) -> Document:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode) or status.st_size > _MOST_BYTES:
            raise Unreadable("it is not a regular file of up to 64 MiB")
        content = path.read_bytes()
        return parse_document(path.name, content.decode(json.detect_encoding(content)))
    except OSError as error:
        raise Unreadable(f"it cannot be read ({error.strerror})") from None
    except UnicodeError:
        raise Unreadable("it is not UTF-8 text") from None


def parse_document(name: str, text: str) -> Document:
    try:
        document = _parse_toml(text) if name.endswith(".toml") else _parse_json(text)
    except RecursionError:
        raise Unreadable("it is nested too deeply") from None
    if not isinstance(document, dict):
        raise Unreadable("it holds no table of settings")
    if any(len(place) > _MOST_LEVELS for place, _ in walk(document)):
        raise Unreadable("it is nested too deeply")
    return document


def _parse_toml(text: str) -> object:
    import tomllib

    try:
        return json.loads(json.dumps(tomllib.loads(text), default=str))  # Dates become text.
    except ValueError as error:
        raise Unreadable(f"it is not valid TOML{''.join(re.findall(r' [(]at [^()]*[)]$', str(error)))}") from None


def _parse_json(text: str) -> object:
    try:
        return json.loads(text)
    except ValueError as error:
        line = getattr(error, "lineno", 1)
    if all(one.lstrip().startswith("//") or not one.strip() for one in text.splitlines()):
        return {}
    if len(text) <= _MOST_WITH_COMMENTS:
        import json5

        try:
            # json5 leaves the two halves of an escaped emoji apart, and json joins them.
            return json.loads(json.dumps(json5.loads(text)))
        except ValueError as error:
            line = found[1] if (found := re.match(r"<string>:(\d+)", str(error))) else line
    raise Unreadable(f"it is not valid JSON (at line {line})")


def write_document(name: str, document: Document) -> str:
    if name.endswith(".toml"):
        import tomlkit

        return tomlkit.dumps(document)
    return json.dumps(document, indent=2) + "\n"


def walk(value: Any, place: Place = ()) -> Iterator[tuple[Place, Any]]:
    """The value and everything in it."""
    waiting = [(place, value)]
    while waiting:
        yield (found := waiting.pop())
        at, one = found
        inner = one.items() if isinstance(one, dict) else enumerate(one) if isinstance(one, list) else ()
        waiting += reversed([((*at, str(key)), item) for key, item in inner])


def matches(patterns: Iterable[str], place: Place) -> bool:
    return any(len(parts := one.split(".")) == len(place) and _begins(parts, place) for one in patterns)


def _begins(parts: Sequence[str], place: Place) -> bool:
    return all(map(fnmatchcase, place, parts))


def select(document: Document, only: Sequence[str], without: Sequence[str] = (), place: Place = ()) -> Document:
    """With nothing in `only`, every key is wanted."""
    chosen = {}
    for key, value in document.items():
        at = (*place, key)
        whole = not only or matches(only, at)
        if matches(without, at):
            continue
        if isinstance(value, dict) and (whole or any(_begins(one.split("."), at) for one in only)):
            if (inner := select(value, () if whole else only, without, at)) or (whole and not value):
                chosen[key] = inner
        elif whole:
            chosen[key] = value
    return chosen


def overlay(lower: Any, upper: Any) -> Any:
    """Tables are merged and lists joined. Otherwise the upper value wins."""
    if isinstance(lower, dict) and isinstance(upper, dict):
        return lower | {key: overlay(lower.get(key), value) for key, value in upper.items()}
    if isinstance(lower, list) and isinstance(upper, list):
        return [*(one for one in lower if one not in upper), *upper]
    return upper


def merge(base: Any, inside: Any, host: Any, is_whole: Callable[[Place], bool], place: Place = ()) -> Any:
    """Both sides' changes to `base`. Where they clash, the host's win."""
    if inside == base:
        return host
    if host == base:
        return inside
    kinds = {type(one) for one in (base, inside, host) if one is not ABSENT}
    if is_whole(place):
        return host
    if kinds not in ({dict}, {list}):
        return inside if host is ABSENT else host
    base, inside, host = (next(iter(kinds))() if one is ABSENT else one for one in (base, inside, host))
    if isinstance(host, list):
        kept = [one for one in host if one in inside or one not in base]
        return [*kept, *(one for one in inside if one not in base and one not in host)]
    merged = {
        key: merge(base.get(key, ABSENT), inside.get(key, ABSENT), host.get(key, ABSENT), is_whole, (*place, key))
        for key in host | inside
    }
    return {key: value for key, value in merged.items() if value is not ABSENT}
