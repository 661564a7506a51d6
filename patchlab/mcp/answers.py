"""Keeping answers small and printable, whatever a sandbox has produced."""

import codecs
import json
import os
import re
from typing import IO, Any

from patchlab.api.text import escaped

ANSWER_CHARACTERS = 24_000  # Of its JSON.
_PAGE_CHARACTERS = 16_000
_TERMINAL_CODES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-~]|[=>78])|\r+(?=\n)")

Answer = dict[str, Any]


class _Page(str):
    """Text that is already bounded, and whose length the next offset depends on."""


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def bounded(answer: Answer) -> Answer:
    """Long texts and lists are cut until it fits. A list that is cut has a count beside it, as NAME_omitted."""
    items, characters = 100, 2000
    while len(as_json(cut := _cut(answer, items, characters))) > ANSWER_CHARACTERS and items:
        items, characters = items // 2, max(characters // 2, 300)
    return dict(cut)


def _cut(value: Any, items: int, characters: int) -> Any:
    if isinstance(value, str) and not isinstance(value, _Page):
        text = escaped(value[: characters + 1], "\n\t")
        return text if len(text) <= characters else f"{text[:characters]} [cut]"
    if isinstance(value, list | tuple):
        return [_cut(one, items, characters) for one in value[: max(items, 2)]]
    if not isinstance(value, dict):
        return value
    cut = {name: _cut(one, items, characters) for name, one in value.items()}
    lists = [name for name, one in value.items() if isinstance(one, list) and len(one) > len(cut[name])]
    return cut | {f"{name}_omitted": len(value[name]) - len(cut[name]) for name in lists}


def page(file: IO[bytes], name: str, offset: int | None, *, from_terminal: bool = False) -> Answer:
    """A part of a file, as the field `name`. It starts at the byte `offset`, or else it is the file's end."""
    total, size = file.seek(0, os.SEEK_END), _PAGE_CHARACTERS * 3 // 4
    while True:
        start = file.seek(max(total - size, 0) if offset is None else min(offset, total))
        data, decoder = file.read(size), codecs.getincrementaldecoder("utf-8")("surrogateescape")
        text = decoder.decode(data, final=start + len(data) == total)
        end = start + len(data) - len(decoder.getstate()[0])  # A character that was cut goes to the next page.
        text = escaped(_TERMINAL_CODES.sub("", text) if from_terminal else text, "\n\t")
        if len(as_json(text)) <= _PAGE_CHARACTERS:
            return {name: _Page(text), "offset": start, "next_offset": end if end < total else None, "bytes": total}
        size //= 2
