"""The search query, extracted from an issue and the output of failing tests."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from patchlab.repair.retrieval.terms import WORD, stems_of, terms_of, words_of

_FRAME = re.compile(r"([\w.@/\\-]{1,300}\.\w{1,4})(?:\", line |:| in \w+\(.*\)\n(?:.*\n){0,3}?-+> *)(\d{1,7})")
_PLACE = re.compile(r"\w[\w-]*(?:[./\\][\w-]+)+")
_IN_CODE = re.compile(r"`(\w+)|\.(\w+)|\b(\w+)[(`]")
_COMPOUND = re.compile(r".+[_A-Z]")
_COMMENT = re.compile(r"<!--.{0,2000}?-->", re.DOTALL)
_SENTENCE = re.compile(r"[A-Za-z]+(?: [A-Za-z']+){3,}")
_PHRASE_WORDS = 4
_TITLE_WEIGHT = 2
# Many issues have these words, whatever they are about. Some are rare in code, so BM25 alone would stress them.
_USUAL = """
    add all also an and any are argument as at be because behavior bug but by call can case change class code com
    contain create current data description do does doesn don en error example expect fail false file first for from
    function get github happen has have here however http if import in init instead is issue it just last lib like line
    linux list local make method module more most my name new no none not object of on one only open or org os other out
    output package pass print problem py python raise result return running same see seem self should site so some test
    that the there this time to traceback true type use used user using value version was we what when which will with
    work would you
"""
_USUAL_TERMS = frozenset(stems_of(_USUAL))
_USUAL_WEIGHT = 0.3


@dataclass(frozen=True)
class Query:
    opening: str
    counts: Counter[str]  # Raw term frequencies.
    terms: dict[str, float]  # With repetition and usual words damped, and the title stressed.
    title: Counter[str]
    pairs: list[str]  # Patterns for the title's neighbouring words, as prose or a name would join them.
    names: dict[str, float]  # Words that may name a symbol, and how much each looks like code.
    places: set[str]  # Paths and dotted names, with slashes.
    frames: list[tuple[str, int]]
    phrases: set[str]  # Runs of words, which may be from one of the code's messages.
    tests: Sequence[str]  # The paths of failing tests.


def frames_in(text: str) -> list[tuple[str, int]]:
    """The paths and lines of tracebacks, in their order."""
    return [(path.replace("\\", "/"), int(line)) for path, line in _FRAME.findall(text)]


def parse_query(issue: str, output: str = "", tests: Sequence[str] = ()) -> Query:
    text = f"{_COMMENT.sub('', issue).strip()}\n{output}".replace("\r", "")
    heading = text.partition("\n")[0][:300]
    counts, title = terms_of(words_of(text)), terms_of(words_of(heading))
    in_code = {name for names in _IN_CODE.findall(text) for name in names}
    names = {
        word: (1 if word in in_code or _COMPOUND.match(word) else 0.2)
        * (1 + _TITLE_WEIGHT * (word in WORD.findall(heading)))
        for word in words_of(text)
    }
    sentences = [sentence.split() for sentence in _SENTENCE.findall(text)]
    phrases = [
        " ".join(one[at : at + _PHRASE_WORDS]) for one in sentences for at in range(len(one) - _PHRASE_WORDS + 1)
    ]
    terms = {
        term: (1 + math.log(count) + _TITLE_WEIGHT * (term in title))
        * (_USUAL_WEIGHT if term in _USUAL_TERMS and term not in title else 1)
        for term, count in counts.items()
    }
    pairs = (pair for pair in itertools.pairwise(stems_of(heading)) if min(map(len, pair)) > 2)
    return Query(
        opening=text[:1000],
        counts=counts,
        terms=terms,
        title=title,
        pairs=sorted({"[a-z]{0,5}[ _.-]?".join(pair) for pair in pairs}),
        names=names,
        places={re.sub(r"[.\\]", "/", place) for place in _PLACE.findall(text)},
        frames=frames_in(text),
        phrases=set(phrases[:300]),
        tests=tests,
    )
