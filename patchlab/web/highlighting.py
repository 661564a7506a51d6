"""Lines of code as HTML, with their syntax and their changed part marked. No character stays invisible."""

import functools
import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from markupsafe import Markup
from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_for_filename
from pygments.token import Token

from patchlab.api.text import escaped

_SHOWN_CHARACTERS = 20_000
_LEXED_CHARACTERS = 500  # Some lexers take very long on a minified line.
_CLASSES: dict[tuple[str, ...], str] = {
    Token.Comment: "comment",
    Token.String: "string",
    Token.Number: "number",
    Token.Keyword: "keyword",
    Token.Operator.Word: "keyword",
    Token.Generic.Heading: "name",
    Token.Generic.Subheading: "name",
    **{getattr(Token.Name, kind): "name" for kind in ("Function", "Class", "Tag", "Decorator")},
    **{getattr(Token.Name, kind): "number" for kind in ("Builtin", "Attribute", "Constant")},
}


def highlighted(path: str, lines: Sequence[tuple[str, str | None]]) -> Iterator[Markup]:
    """The lines follow each other in the file. Each comes with the line that it replaces, or is replaced by."""
    lexed = [text.removesuffix("\r") if len(text) <= _LEXED_CHARACTERS else "" for text, _ in lines]
    classes = _classes(_lexer(PurePosixPath(path).name), "\n".join(lexed) + "\n")
    for (text, counterpart), part in zip(lines, lexed, strict=True):
        own = [*itertools.islice(classes, len(part) + 1)][:-1]
        yield _html(text, own, _changed_part(text, counterpart))


@functools.lru_cache(4096)
def _lexer(name: str) -> Lexer | None:
    kind = find_lexer_class_for_filename(name)
    return kind() if kind else None


def _classes(lexer: Lexer | None, text: str) -> Iterator[str]:
    """One for each character. Only the colours come from the lexer, so it cannot change what is shown."""
    for _, token, value in lexer.get_tokens_unprocessed(text) if lexer else ():
        yield from [_class_of(token)] * len(value)
    yield from itertools.repeat("")


@functools.cache
def _class_of(token: tuple[str, ...]) -> str:
    """A token's type is the names that lead to it, such as Name and Function."""
    return _CLASSES.get(token) or _class_of(token[:-1]) if token else ""


def _changed_part(text: str, counterpart: str | None) -> range:
    """Empty if the lines have little in common."""
    if counterpart is None:
        return range(0)
    start = _common_length(text, counterpart)
    end = len(text) - _common_length(text[start:][::-1], counterpart[start:][::-1])
    return range(start, end) if len((text[:start] + text[end:]).strip()) > len(text.strip()) / 4 else range(0)


def _common_length(first: str, second: str) -> int:
    return len(os.path.commonprefix([first, second]))  # noqa: RUF071 (These are not paths.)


def _html(text: str, classes: Sequence[str], changed: range) -> Markup:
    def style(place: int) -> str:
        own = classes[place] if place < len(classes) else ""
        if not text[place].isprintable() and text[place] != "\t":
            own = "return" if text[place] == "\r" and place == len(text) - 1 else "control"
        return f"{own} changed" if place in changed else own

    pieces = []
    for names, group in itertools.groupby(range(min(len(text), _SHOWN_CHARACTERS)), style):
        piece = escaped("".join(text[place] for place in group), keep="\t")
        pieces.append(Markup('<span class="{}">{}</span>').format(names, piece) if names else piece)
    if (more := len(text) - _SHOWN_CHARACTERS) > 0:
        pieces.append(Markup('<span class="control">{}</span>').format(f"and {more:,} more characters"))
    return Markup().join(pieces)
