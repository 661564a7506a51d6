"""Of several edits that pass the tests, which is likeliest to be what the author meant? Each measure is at most 1."""

import ast
import itertools
import re
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property

from patchlab.repair.runtimes.search.source import Change, Source, Statement, own_nodes

_TOKEN = re.compile(r"is not\b|not in\b|\w+|'[^'\n]*'|\"[^\"\n]*\"|[-+*/%&|^<>=!~]+|\S")
# What is left of an edit's weight in the worst case.
_CHANGED, _UNFAMILIAR, _ODD = 0.5, 0.1, 0.2


def sameness(before: Mapping[str, frozenset[int]], after: Mapping[str, frozenset[int]]) -> float:
    """By the share of the passing tests in which the code now does something else."""
    changed = sum(after.get(test) != events for test, events in before.items())
    return float(_CHANGED ** (changed / max(len(before), 1)))


class Style:
    def __init__(self, sources: Sequence[Source]) -> None:
        self._sources = sources

    @cached_property
    def _runs(self) -> Counter[tuple[str, ...]]:
        return _runs_in("\n".join(one.text for one in self._sources))

    def familiarity(self, source: Source, change: Change) -> float:
        """Greatest if the edit replaces code that is found nowhere else with code that the project often has."""
        start, end = source.text.rfind("\n", 0, change.start) + 1, f"{source.text}\n".find("\n", change.end)
        old = _runs_in(source.text[start:end])
        new = _runs_in(source.text[start : change.start] + change.text + source.text[change.end : end])

        def known(runs: Counter[tuple[str, ...]]) -> float:
            return sum(self._runs[one] > old[one] for one in runs) / len(runs) if runs else 0.5

        return float(_UNFAMILIAR ** ((1 + known(old - new) - known(new - old)) / 2))


def _runs_in(text: str) -> Counter[tuple[str, ...]]:
    """Every two and three tokens that follow one another in a line."""
    lines = [_TOKEN.findall(line) for line in text.split("\n")]
    return Counter(tuple(one[at : at + size]) for one in lines for size in (2, 3) for at in range(len(one) - size + 1))


def plainness(source: Source, change: Change) -> float:
    """By the forms in the edited statement that people seldom write."""
    text = source.changed(change)
    line = text.count("\n", 0, change.start) + 1
    with warnings.catch_warnings(action="ignore"):
        around = [one for one in ast.walk(ast.parse(text)) if isinstance(one, Statement)]
    around = [one for one in around if one.lineno <= line <= (one.end_lineno or 0)]
    return _ODD ** sum(map(_is_odd, own_nodes(around[-1]))) if around else 1


def _is_odd(node: ast.AST) -> bool:
    match node:
        case ast.UnaryOp(op=ast.Not(), operand=ast.UnaryOp(op=ast.Not()) | ast.Compare(ops=[_]) | ast.Constant()):
            return True
        case ast.UnaryOp(op=ast.Invert() | ast.UAdd(), operand=ast.Constant()):
            return True
        case ast.Compare(left=left, ops=operators, comparators=others):
            pairs = zip(operators, itertools.pairwise([left, *others]), strict=True)
            return any(_is_odd_comparison(operator, *pair) for operator, pair in pairs)
        case ast.BoolOp(op=operator, values=[first, *rest]):
            return _is_wrong_guard(operator, first, rest)
        case ast.If(test=test) | ast.IfExp(test=test) | ast.While(test=test):
            return isinstance(test, ast.UnaryOp) and not isinstance(test.op, ast.Not)
    return False


def _is_odd_comparison(operator: ast.cmpop, left: ast.expr, right: ast.expr) -> bool:
    """Such as `== None`, `is 0`, `is len(a)` or `< "name"`."""
    by_identity = isinstance(operator, ast.Is | ast.IsNot)
    match right:
        case ast.Constant(value=None):
            return not by_identity
        case ast.Constant(value=bool()):
            return False
        case ast.Constant(value=str()):
            return not isinstance(operator, ast.Eq | ast.NotEq | ast.In | ast.NotIn)
    computed = ast.Constant | ast.BinOp | ast.UnaryOp | ast.List | ast.Tuple
    return by_identity and any(
        isinstance(one, computed) or ast.unparse(one).startswith("len(") for one in (left, right)
    )


def _is_wrong_guard(operator: ast.boolop, first: ast.expr, rest: Sequence[ast.expr]) -> bool:
    """Such as `a or a.b`, or `a is None and a > b`, which use a value only when it is missing."""
    match first:
        case ast.UnaryOp(op=ast.Not(), operand=value):
            missing = True
        case ast.Compare(left=value, ops=[ast.Is() | ast.IsNot() as test], comparators=[ast.Constant(value=None)]):
            missing = isinstance(test, ast.Is)
        case _:
            value, missing = first, False
    used = {ast.dump(one) for other in rest for one in ast.walk(other)}
    return missing == isinstance(operator, ast.And) and ast.dump(value) in used
