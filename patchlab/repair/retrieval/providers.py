"""Three ways to rank files, which can be compared with one another."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence

from patchlab.repair.retrieval.clues import Clues
from patchlab.repair.retrieval.corpus import Document
from patchlab.repair.retrieval.meaning import model_folder, similarities
from patchlab.repair.retrieval.signals import Scores, best, ends_alike, scaled, signals_of
from patchlab.repair.retrieval.terms import bm25

# Fitted to the tuning set that documents/repair-figures.md names. That has no failing tests, so `tests` is a guess.
_WEIGHTS = {
    "words": 2.0,
    "title": 2.8,
    "symbol": 1.8,
    "path": 2.5,
    "mention": 0.9,
    "traceback": 2.2,
    "names": 0.5,
    "phrases": 1.7,
    "aside": -2.2,
    "tests": 2.0,
}
_MEANING_WEIGHT = 4.5
_EMBEDDED = 8
_SEEDS = 5
_LINK_WEIGHT = 1.0


def keyword(clues: Clues, corpus: Sequence[Document]) -> Scores:
    return dict(zip(corpus, bm25(clues.counts, [one.terms for one in corpus]), strict=True))


def hybrid(clues: Clues, corpus: Sequence[Document]) -> Scores:
    signals = signals_of(clues, corpus)
    scores = {one: sum(weight * signals[name][one] for name, weight in _WEIGHTS.items()) for one in signals["words"]}
    if (model := model_folder()) and (leaders := best(scores, _EMBEDDED)):
        near = similarities(model, clues.opening, [_gist(clues, one) for one in leaders])
        for one, nearness in zip(leaders, near, strict=True):
            scores[one] += _MEANING_WEIGHT * (nearness - statistics.fmean(near))
    return scores


def _gist(clues: Clues, document: Document) -> str:
    """The start of the symbol that has most in common with the issue."""
    if not document.pieces:
        return f"{document.path}\n{document.text[:600]}"
    scores = bm25(clues.terms, [terms for _, terms in document.pieces])
    symbol, _ = document.pieces[scores.index(max(scores))]
    words = " ".join(document.lines[symbol.first - 1 : symbol.last]).split()
    return f"{document.module} {symbol.name}\n{' '.join(words)[:600]}"


def graph(clues: Clues, corpus: Sequence[Document]) -> Scores:
    """The best files pass some of their score on to what they import and call."""
    scores, declarers, linked = hybrid(clues, corpus), defaultdict(list), defaultdict[Document, float](float)
    for one in corpus:
        for name in one.declared:
            declarers[name].append(one)
    for place, seed in enumerate(best(scores, _SEEDS), 1):
        links = {one: 1.0 for one in corpus if any(ends_alike(one.module, name) for name in seed.outline.imports)}
        for name in sorted(seed.outline.calls - seed.declared):
            for one in declarers[name]:
                links[one] = links.get(one, 0) + (1 if name in clues.names else 0.1) / len(declarers[name])
        for one in links.keys() - {seed}:
            linked[one] += min(links[one], 3) / place
    passed = scaled(linked)
    return {one: scores.get(one, 0) + _LINK_WEIGHT * passed.get(one, 0) for one in corpus}


PROVIDERS: dict[str, Callable[[Clues, Sequence[Document]], Scores]] = {
    "keyword": keyword,
    "hybrid": hybrid,
    "graph": graph,
}


def rank(provider: str, clues: Clues, corpus: Sequence[Document], top: int) -> Scores:
    """Best first."""
    scores = PROVIDERS[provider](clues, corpus)
    return {one: scores[one] for one in best(scores, top)}
