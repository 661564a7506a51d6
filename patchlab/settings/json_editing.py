"""Adding to a list in a JSON file that somebody wrote by hand, with every other byte kept."""

import json
import re
from collections.abc import Sequence

_SPACE = re.compile(r"[\s\ufeff]*")


def with_items(text: str, keys: Sequence[str], items: Sequence[str]) -> str:
    """Add to the list that the keys lead to, which need not exist. `text` is valid JSON, or blank."""
    if _skip(text, 0) == len(text):
        return json.dumps(_nested(keys, items), indent=2) + "\n"
    start = _skip(text, 0)
    for depth, key in enumerate(keys):
        if (found := _member(text, start, key)) is None:
            return _append(text, start, [(key, _nested(keys[depth + 1 :], items))])
        if text.startswith("null", start := found):
            return text[:start] + json.dumps(_nested(keys[depth + 1 :], items)) + text[start + 4 :]
    return _append(text, start, [(None, item) for item in items])


def _nested(keys: Sequence[str], items: Sequence[str]) -> object:
    return {keys[0]: _nested(keys[1:], items)} if keys else [*items]


def _skip(text: str, at: int) -> int:
    match = _SPACE.match(text, at)
    assert match
    return match.end()


def _end(text: str, start: int) -> int:
    return json.JSONDecoder().raw_decode(text, start)[1]


def _member(text: str, start: int, key: str) -> int | None:
    """Where the key's value starts, in the object at `start`."""
    at = start
    while text[at] != "}" and text[at := _skip(text, at + 1)] != "}":
        end = _end(text, at)
        value = _skip(text, _skip(text, end) + 1)
        if json.loads(text[at:end]) == key:
            return value
        at = _skip(text, _end(text, value))
    return None


def _append(text: str, start: int, entries: Sequence[tuple[str | None, object]]) -> str:
    """Each entry of the object or list at `start` gets a line of its own if the first one has."""
    last = len(text[: _end(text, start) - 1].rstrip())
    gap = text[start + 1 : _skip(text, start + 1)] if last > start + 1 else ""
    separator = "," + (gap or " ")
    written = [(f"{json.dumps(key)}: " if key else "") + json.dumps(value) for key, value in entries]
    return text[:last] + separator * (last > start + 1) + separator.join(written) + text[last:]
