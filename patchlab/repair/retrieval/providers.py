"""Three ways to rank files, which can be compared with one another."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence

from patchlab.repair.retrieval.corpus import Document
from patchlab.repair.retrieval.embeddings import model_folder, similarities
from patchlab.repair.retrieval.history import History
from patchlab.repair.retrieval.query import Query
from patchlab.repair.retrieval.signals import Scores, best, ends_alike, scaled, signals_of
from patchlab.repair.retrieval.terms import bm25

# Fitted to the tuning set that documents/repair-figures.md names. That has no failing tests, so `tests` is a guess.
_WEIGHTS = {
    "words": 0.3,
    "title": 1.9,
    "pairs": 1.1,
    "symbol": 1.5,
    "path": 1.2,
    "mention": 1.0,
    "traceback": 2.2,
    "names": 1.4,
    "phrases": 2.1,
    "history": 1.8,
    "aside": -1.9,
    "tests": 2.0,
}
_MEANING_WEIGHT = 4.5
_EMBEDDED = 8
_SEEDS = 5
_LINK_WEIGHT = 1.0


def keyword(query: Query, corpus: Sequence[Document], history: History) -> Scores:
    return dict(zip(corpus, bm25(query.counts, [one.terms for one in corpus]), strict=True))


def hybrid(query: Query, corpus: Sequence[Document], history: History) -> Scores:
    signals = signals_of(query, corpus, history)
    scores = {one: sum(weight * signals[name][one] for name, weight in _WEIGHTS.items()) for one in signals["words"]}
    if (model := model_folder()) and (top := best(scores, _EMBEDDED)):
        near = similarities(model, query.opening, [_best_snippet(query, one) for one in top])
        for one, nearness in zip(top, near, strict=True):
            scores[one] += _MEANING_WEIGHT * (nearness - statistics.fmean(near))
    return scores


def _best_snippet(query: Query, document: Document) -> str:
    """The start of the symbol that has most in common with the issue."""
    if not document.pieces:
        return f"{document.path}\n{document.text[:600]}"
    scores = bm25(query.terms, [terms for _, terms in document.pieces])
    symbol, _ = document.pieces[scores.index(max(scores))]
    words = " ".join(document.lines[symbol.first - 1 : symbol.last]).split()
    return f"{document.module} {symbol.name}\n{' '.join(words)[:600]}"


def graph(query: Query, corpus: Sequence[Document], history: History) -> Scores:
    """The best files pass some of their score on to what they import and call."""
    scores, declarers, linked = hybrid(query, corpus, history), defaultdict(list), defaultdict[Document, float](float)
    for one in corpus:
        for name in one.declared:
            declarers[name].append(one)
    for place, seed in enumerate(best(scores, _SEEDS), 1):
        links = {one: 1.0 for one in corpus if any(ends_alike(one.module, name) for name in seed.outline.imports)}
        for name in sorted(seed.outline.calls - seed.declared):
            for one in declarers[name]:
                links[one] = links.get(one, 0) + (1 if name in query.names else 0.1) / len(declarers[name])
        for one in links.keys() - {seed}:
            linked[one] += min(links[one], 3) / place
    passed = scaled(linked)
    return {one: scores.get(one, 0) + _LINK_WEIGHT * passed.get(one, 0) for one in corpus}


PROVIDERS: dict[str, Callable[[Query, Sequence[Document], History], Scores]] = {
    "keyword": keyword,
    "hybrid": hybrid,
    "graph": graph,
}


def rank(provider: str, query: Query, corpus: Sequence[Document], history: History, top: int) -> Scores:
    """Best first."""
    scores = PROVIDERS[provider](query, corpus, history)
    return {one: scores[one] for one in best(scores, top)}
