"""Interpolation, and the format of `.env` and of an `env_file`."""

import re
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, field

from patchlab.settings.documents import MAXIMUM_BYTES

_REFERENCE = re.compile(r"\$(?:(\$)|([A-Za-z_]\w*)|\{)", re.ASCII)
_BRACED = re.compile(r"([A-Za-z_]\w*)(?:(:?)([-?+])(.*))?", re.ASCII | re.DOTALL)
_GAP = re.compile(r"(?:\s|#[^\n]*)*")
_ASSIGNMENT = re.compile(
    r"""(?:export[ \t]+)?(?P<name>[\w.\[\]-]+)[ \t]*
    (?:[=:][ \t]*(?:'(?P<single>(?:\\.|[^'\\])*)'|"(?P<double>(?:\\.|[^"\\])*)"|(?!['"\ \t])(?P<bare>[^\n]*)))?
    [ \t]*(?:\#[^\n]*)?(?:\n|\Z)""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "\\": "\\", '"': '"', "$": "$$"}


@dataclass
class Interpolation:
    """A variable that has no value becomes empty text and is noted, so that it harms only the service that uses it."""

    values: Mapping[str, str]
    unset: set[str] = field(default_factory=set)  # Those with no default.
    required: set[str] = field(default_factory=set)  # Those of `unset` that are marked with `?`.

    def expand(self, text: str) -> str:
        result, at = "", 0
        while found := _REFERENCE.search(text, at):
            result, at = result + text[at : found.start()], found.end()
            if found[1] or found[2]:
                result += found[1] or self._value(found[2])
            else:
                end = _closing_brace(text, at)
                result, at = result + self._braced(text[at:end]), end + 1
            if len(result) > MAXIMUM_BYTES:
                raise ValueError("its variables expand to over 1 MiB")
        return result + text[at:]

    def _value(self, name: str) -> str:
        if name not in self.values:
            self.unset.add(name)
        return self.values.get(name, "")

    def _braced(self, text: str) -> str:
        if not (found := _BRACED.fullmatch(text)):
            raise ValueError("a `${...}` is not in a form that Compose knows; write `$$` for a dollar sign")
        name, colon, operator, word = found.groups()
        given = bool(self.values.get(name)) if colon else name in self.values
        if operator == "+":
            return self.expand(word) if given else ""
        if operator == "-" and not given:
            return self.expand(word)
        if operator == "?" and not given:
            self.required.add(name)
            self.unset.add(name)
        return self._value(name)


def _closing_brace(text: str, start: int) -> int:
    depth = 1
    for at in range(start, len(text)):
        if not (depth := depth + (text[at] == "{") - (text[at] == "}")):
            return at
    raise ValueError("a `${` is never closed")


def parse_env_file(content: bytes, outer: Mapping[str, str], *, raw: bool = False) -> dict[str, str]:
    """An error names the line and never its text, which may be a secret."""
    try:
        text = re.sub("\r\n?", "\n", content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8 text") from None
    if raw:
        pairs = (line.lstrip().partition("=") for line in text.split("\n"))
        return {name: value for name, equals, value in pairs if equals and not name.startswith("#")}
    values: dict[str, str] = {}
    expand, at = Interpolation(ChainMap(dict(outer), values)).expand, 0
    while (gap := _GAP.match(text, at)) and (at := gap.end()) < len(text):
        try:
            if not (found := _ASSIGNMENT.match(text, at)):
                raise ValueError("it is not NAME=VALUE, or a quote is never closed")
            if (value := found["single"]) is not None:
                values[found["name"]] = value.replace("\\'", "'")
            elif (value := found["double"]) is not None:
                values[found["name"]] = expand(re.sub(r"\\(.)", lambda m: _ESCAPES.get(m[1], m[0]), value))
            elif (value := found["bare"]) is not None:
                values[found["name"]] = expand(re.split(r"[ \t]#", value, maxsplit=1)[0].strip())
            elif found["name"] in outer:
                values[found["name"]] = outer[found["name"]]
        except ValueError as error:
            line = text.count("\n", 0, at) + 1
            raise ValueError(f"line {line}: {error}") from None
        at = found.end()
    return values
