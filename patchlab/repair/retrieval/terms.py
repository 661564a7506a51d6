"""Words, and BM25 over them."""

import functools
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

WORD = re.compile(r"[A-Za-z_]\w+")

_PART = re.compile(r"[A-Z]{2,}(?![a-z])|[A-Za-z][a-z]+")
_ENDING = re.compile(r"(?<=...)(?:ations?|ing|ers?|ed|es|e|(?<!s)s)$")
_K1, _B = 1.2, 0.75


def words_of(text: str) -> Counter[str]:
    return Counter(WORD.findall(text))


def terms_of(words: Mapping[str, int]) -> Counter[str]:
    """Each name counts whole, and as its parts, so that `parse_date` is found by "parsing dates"."""
    terms: Counter[str] = Counter()
    for word, count in words.items():
        for term in _split(word):
            terms[term] += count
    return terms


def stems_of(text: str) -> list[str]:
    """The parts of its words, in their order and without their endings."""
    return [_ENDING.sub("", part.lower()) for part in _PART.findall(text)]


@functools.lru_cache(2**18)
def _split(word: str) -> tuple[str, ...]:
    parts = stems_of(word)
    return (*parts, word.lower()) if len(parts) != 1 else (parts[0],)


def idf_of(query: Iterable[str], texts: Sequence[Mapping[str, int]]) -> dict[str, float]:
    """The inverse document frequency of those of the query's terms that occur."""
    wanted = set(query)
    holders = Counter(term for text in texts for term in wanted & text.keys())
    return {term: math.log(1 + (len(texts) - held + 0.5) / (held + 0.5)) for term, held in holders.items()}


def bm25(
    query: Mapping[str, float], texts: Sequence[Mapping[str, int]], idf: Mapping[str, float] | None = None
) -> list[float]:
    """There is one query to a run, so an index would cost more than it saves."""
    idf = idf_of(query, texts) if idf is None else idf
    lengths = [sum(text.values()) for text in texts]
    average = sum(lengths) / max(len(lengths), 1) or 1
    return [
        math.fsum(
            query[term] * idf[term] * text[term] * (_K1 + 1) / (text[term] + _K1 * (1 - _B + _B * length / average))
            for term in idf.keys() & text.keys()
        )
        for text, length in zip(texts, lengths, strict=True)
    ]
