"""Giving one name to a test whose id differs from run to run, as when its parameter is a UUID or the time."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from patchlab.evidence.classes import Attempt

_PARAMETERS = re.compile(r"(?s)(\[).*(\])$|(::Test\w*/| with data set ).*")
_WORD_WITH_DIGIT = re.compile(r"(?<!\S)(?=\S*\d)\S+")

# For each shape, the ids of that shape which not every run reports.
Shapes = dict[str, list[str]]


def with_stable_ids(sides: Sequence[Sequence[Attempt]]) -> list[list[Attempt]]:
    """A side's attempts all ran one tree, so ids that differ among them are random."""
    reported = [one.results.outcomes.keys() for side in sides for one in side if one.results]
    unstable = {name for names in reported if names != reported[0] for name in names ^ reported[0]}
    shape_of = {name: _shape(name) for name in unstable}
    shapes = [[_grouped(one, shape_of) for one in side] for side in sides]
    random = {shape for side in shapes for shape in _varying(side)}
    reporters = {shape: [set(one[shape]) for side in shapes for one in side if shape in one] for shape in random}
    fixed = {shape: set.intersection(*some) for shape, some in reporters.items()}

    def renamed(attempt: Attempt, found: Shapes) -> Attempt:
        names = {name: shape for shape in random & found.keys() for name in found[shape] if name not in fixed[shape]}
        return replace(attempt, results=attempt.results.renamed(names)) if names and attempt.results else attempt

    return [[*map(renamed, side, found)] for side, found in zip(sides, shapes, strict=True)]


def _shape(name: str) -> str:
    if _PARAMETERS.search(name):
        return _PARAMETERS.sub(r"\1\3*\2", name)
    start, colons, title = name.rpartition("::")
    return start + colons + _WORD_WITH_DIGIT.sub("*", title)


def _grouped(attempt: Attempt, shape_of: dict[str, str]) -> Shapes:
    shapes = defaultdict(list)
    for name in filter(shape_of.__contains__, attempt.outcomes):
        shapes[shape_of[name]].append(name)
    return shapes


def _varying(side: Sequence[Shapes]) -> set[str]:
    """The shapes for which two runs report the same number of ids, but different ones."""
    seen = defaultdict(set)
    for shape, names in (pair for shapes in side for pair in shapes.items()):
        seen[shape, len(names)].add(frozenset(names))
    return {shape for (shape, _), kinds in seen.items() if len(kinds) > 1}
