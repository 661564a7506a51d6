"""The code that a runtime is shown first: what the user pinned, then what retrieval finds."""

import difflib
import posixpath
from collections.abc import Sequence

from msgspec import Struct

from patchlab.errors import UsageError
from patchlab.repair.job import Job
from patchlab.repair.retrieval.corpus import Document, read_corpus, read_document
from patchlab.repair.retrieval.history import History
from patchlab.repair.retrieval.providers import rank
from patchlab.repair.retrieval.query import Query
from patchlab.repair.retrieval.terms import bm25
from patchlab.repair.workspace import FILE_BYTES, Workspace

_LINES = 200  # Of each file that is not pinned.
_PINNED_LINES = 2000
_LINE_LENGTH = 500


class Excerpt(Struct, frozen=True):
    path: str
    first: int
    last: int
    symbol: str
    reason: str
    text: str


def excerpt(document: Document, first: int, last: int, symbol: str, reason: str) -> Excerpt:
    lines = [line.removesuffix("\r")[:_LINE_LENGTH] for line in document.lines[first - 1 : last]]
    return Excerpt(document.path, first, first + len(lines) - 1, symbol, reason, "\n".join(lines))


def pinned(workspace: Workspace, pins: Sequence[str], reason: str = "pinned") -> list[Excerpt]:
    found, known = [], set(workspace.files()) if pins else set()
    for pin in pins:
        path, _, name = (pin, "", "") if pin in known else pin.partition("#")
        if (path := posixpath.normpath(path)) not in known or (workspace.root / path).stat().st_size > FILE_BYTES:
            raise UsageError(f"{path} is not a file of the project's, or is over 1 MiB.", "Give FILE or FILE#SYMBOL.")
        document = read_document(workspace, path)
        symbols = [one for one in document.outline.symbols if name in (one.name, one.own_name)]
        if name and not symbols:
            nearest = difflib.get_close_matches(name, [one.name for one in document.outline.symbols], 1)
            raise UsageError(f"{path} has no symbol '{name}'.", f"Did you mean '{nearest[0]}'?" if nearest else "")
        spans = [(one.first, one.last, one.name) for one in symbols] or [(1, len(document.lines), "")]
        found += [excerpt(document, a, min(b, a + _PINNED_LINES), symbol, reason) for a, b, symbol in spans]
    return found


def select_context(workspace: Workspace, job: Job, query: Query) -> list[Excerpt]:
    found = pinned(workspace, job.context_paths)
    taken = {one.path for one in found}
    ranked = rank(job.provider, query, read_corpus(workspace), History(workspace), job.max_context_files)
    for document in [one for one in ranked if one.path not in taken][: max(job.max_context_files - len(taken), 0)]:
        found += _best_parts(document, query, f"{job.provider}, {ranked[document]:.2f}")
    return found


def _best_parts(document: Document, query: Query, reason: str) -> list[Excerpt]:
    if len(document.lines) <= _LINES or not document.pieces:
        return [excerpt(document, 1, _LINES, "", reason)]
    lines = [line for path, line in query.frames if posixpath.basename(path) == posixpath.basename(document.path)]
    symbols = [one for one, _ in document.pieces]
    scores = dict(zip(symbols, bm25(query.terms, [terms for _, terms in document.pieces]), strict=True))
    for one in symbols:
        in_traceback = not one.holds_others and any(one.first <= line <= one.last for line in lines)
        scores[one] *= 1 + 2 * in_traceback + query.names.get(one.own_name, 0)
    parts, room = list[Excerpt](), _LINES
    for one in sorted(symbols, key=lambda one: -scores[one]):
        inner = [other.first for other in symbols if one.first < other.first] if one.holds_others else []
        last = min(one.last, min(inner, default=one.last + 1) - 1, one.first + _LINES - 1)
        if last - one.first < room and (scores[one] or not parts):
            parts.append(excerpt(document, one.first, last, one.name, reason))
            room -= last - one.first + 1
    return sorted(parts, key=lambda part: part.first)
