"""Ranking signals. Each is computed for a shortlist of files, and lies between 0 and 1."""

import heapq
import math
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from patchlab.repair.retrieval.corpus import Document
from patchlab.repair.retrieval.history import History
from patchlab.repair.retrieval.query import Query
from patchlab.repair.retrieval.terms import bm25, idf_of, terms_of, words_of

Scores = dict[Document, float]

_SHORTLISTED = 25  # By each of the signals that need no parsing.
_SYMBOLS = 3  # How many of a file's best functions and classes count for it.
_PERIPHERAL = re.compile(
    r"(?:^|/)(?:docs?|examples?|benchmarks?|bench|bin|scripts|testing|_?vendor|extern|third_party)/|setup\.py$"
)
_TEST_WORDS = re.compile(r"^test[_-]?|[._-]?(?:tests?|spec)$", re.IGNORECASE)


def signals_of(query: Query, corpus: Sequence[Document], history: History) -> dict[str, Scores]:
    def each(scores: Iterable[float]) -> Scores:
        return dict(zip(corpus, scores, strict=True))

    texts = [one.terms for one in corpus]
    idf, changed = idf_of(query.terms, texts), history.scores(query, {one.path for one in corpus})
    declarers = Counter(name for one in corpus for name in one.declared & query.names.keys())
    quick = {
        "words": each(bm25(query.terms, texts, idf)),
        "path": each(bm25(query.terms, [terms_of(words_of(one.module)) for one in corpus])),
        "mention": _mentions(query, corpus),
        "traceback": _traceback(query, corpus),
        "names": each(_named(query, one.declared, declarers) for one in corpus),
        "tests": each(_is_tested(query, one) for one in corpus),
        "history": each(changed.get(one.path, 0) for one in corpus),
    }
    chosen = {one for scores in quick.values() for one in best(scores, _SHORTLISTED)}
    shortlist = [one for one in corpus if one in chosen]
    found: dict[str, Scores] = quick | {
        "title": each(bm25(query.title, texts)),
        "names": {one: _named(query, {s.own_name for s in one.outline.symbols}, declarers) for one in shortlist},
        "symbol": _best_symbols(query, shortlist, idf),
        "phrases": _phrases(query, shortlist),
        "pairs": _pairs(query, shortlist),
        "aside": {one: bool(_PERIPHERAL.search(one.path)) for one in shortlist},
    }
    return {name: scaled({one: scores.get(one, 0) for one in shortlist}) for name, scores in found.items()}


def best(scores: Scores, count: int) -> list[Document]:
    return heapq.nlargest(count, (one for one in scores if scores[one] > 0), key=scores.__getitem__)


def scaled(scores: Scores) -> Scores:
    most = max([1.0, *scores.values()])
    return {one: score / most for one, score in scores.items()}


def ends_alike(one: str, other: str) -> bool:
    """Whether two paths could be one file's, seen from different folders."""
    return f"/{one}".endswith(f"/{other}") or f"/{other}".endswith(f"/{one}")


def _named(query: Query, names: Iterable[str], declarers: Counter[str]) -> float:
    return math.sqrt(math.fsum(query.names[name] / max(declarers[name], 1) for name in query.names.keys() & names))


def _mentions(query: Query, corpus: Sequence[Document]) -> Scores:
    """Files that the text names outside a traceback, as a path or as a module."""
    in_frames = {path.replace(".", "/").strip("/") for path, _ in query.frames}
    places = "".join(f"/{place}/\n" for place in sorted(query.places - in_frames))
    name_counts, found = Counter(posixpath.basename(one.path) for one in corpus), {}
    for one in corpus:
        name, ending = posixpath.basename(one.path), "/".join(one.path.rpartition(".")[0].split("/")[-2:])
        if "/" in ending and f"/{ending}/" in places:
            found[one] = 1.0
        elif f"/{name.replace('.', '/')}/" in places:
            found[one] = 1 / name_counts[name]
    return found


def _traceback(query: Query, corpus: Sequence[Document]) -> Scores:
    """The innermost frame counts most. Python prints it last, and other languages first."""
    by_name: dict[str, list[Document]] = {}
    for one in corpus:
        by_name.setdefault(posixpath.basename(one.path), []).append(one)
    paths = [path for path, _ in query.frames]
    ordered = [path for path in reversed(paths) if path.endswith(".py")]
    ordered += [path for path in paths if not path.endswith(".py")]
    hit = dict.fromkeys(
        one
        for path in ordered
        for one in by_name.get(posixpath.basename(path), [])
        if ends_alike(path, one.path.removeprefix("src/").removeprefix("lib/"))
    )
    return {one: 1 / math.sqrt(depth) for depth, one in enumerate(hit, 1)}


def _is_tested(query: Query, document: Document) -> bool:
    stems = (_TEST_WORDS.sub("", posixpath.splitext(posixpath.basename(path))[0]) for path in query.tests)
    return posixpath.basename(document.module).lstrip("_") in stems


def _best_symbols(query: Query, shortlist: Sequence[Document], idf: dict[str, float]) -> Scores:
    pieces = [(one, terms) for one in shortlist for _, terms in one.pieces]
    found = defaultdict[Document, list[float]](list)
    for (one, _), score in zip(pieces, bm25(query.terms, [terms for _, terms in pieces], idf), strict=True):
        found[one].append(score)
    return {one: sum(heapq.nlargest(_SYMBOLS, scores)) for one, scores in found.items()}


def _pairs(query: Query, shortlist: Sequence[Document]) -> Scores:
    texts, found = {one: one.text.lower() for one in shortlist}, defaultdict[Document, float](float)
    for pattern in map(re.compile, query.pairs):
        holders = [one for one in shortlist if pattern.search(texts[one])]
        for one in holders:
            found[one] += 1 / len(holders)
    return found


def _phrases(query: Query, shortlist: Sequence[Document]) -> Scores:
    found: Scores = dict.fromkeys(shortlist, 0)
    for phrase in sorted(query.phrases):
        holders = [one for one in shortlist if phrase in one.text]
        for one in holders:
            found[one] += 1 / len(holders) / 4
    return found
