"""Templates for operators and conditions."""

import ast
import math
import re
from collections.abc import Iterator

from patchlab.repair.runtimes.search.nearby_code import NearbyCode
from patchlab.repair.runtimes.search.source import Change, Placed, Source

# Roughly how common each is. An edit is likelier if it goes from a rare operator to a common one.
_ARITHMETIC = {"+": 9, "-": 6, "*": 4, "/": 3, "%": 3, "//": 2, "**": 1, "|": 1, "&": 1, "^": 0.3, "<<": 0.3, ">>": 0.3}
_COMPARISONS = {"==": 9, "!=": 5, "<": 4, ">": 4, "<=": 3, ">=": 3, "is": 1, "is not": 1, "in": 1, "not in": 1}
_FAMILIES = (_ARITHMETIC, _COMPARISONS, {"and": 1, "or": 1}, {"=": 3, **{f"{k}=": v for k, v in _ARITHMETIC.items()}})
_OPPOSITES = [{"==", "!="}, {"is", "is not"}, {"in", "not in"}, {"<", "<="}, {">", ">="}, {"and", "or"}, {"+", "-"}]
_GUARDS = ("{} and {}", "not {} or {}", "{} is not None and {}", "{} is None or {}", "not {} and {}", "{} or {}")
_BETWEEN = re.compile(r"(?:[\s)\\]|#.*)*(is\s+not\b|not\s+in\b|[a-z]+|[-+*/%&|^<>=!@]+)")


def operators(node: ast.AST, near: NearbyCode) -> Iterator[Change]:
    source = near.source
    match node:
        case ast.BinOp(left=left) | ast.AugAssign(target=left) | ast.Assign(targets=[left]):
            yield from _swaps(source, left, 0.1 if isinstance(node, ast.Assign) else 1)
        case ast.Compare() | ast.BoolOp():
            operands = node.values if isinstance(node, ast.BoolOp) else [node.left, *node.comparators]
            for left in operands[:-1]:
                yield from _swaps(source, left, 1)
        case ast.UnaryOp(op=operator):
            start = source.start(node)
            end = len(source.text) - len(source.text[start + (3 if isinstance(operator, ast.Not) else 1) :].lstrip(" "))
            for sign, prior in {"": 1, "-": 0.6, "not ": 0.6, "~": 0.05}.items():
                yield Change(start, end, sign, prior, "operator")
    if isinstance(node, ast.BinOp):
        left, right = node.left, node.right
        between = source.text[source.end(left) : source.start(right)].strip("()")
        yield source.put(node, source.operand(right) + between + source.operand(left), 0.15, "operands")
        for kept, dropped in ((left, right), (right, left)):
            yield source.put(node, source.operand(kept), 0.8 if source.of(dropped) == "1" else 0.3, "operands")
        for inner, first, last in ((left, "right", right), (right, "left", left)):
            if isinstance(inner, ast.BinOp):
                pair = sorted([getattr(inner, first), last], key=source.start)
                start, end = source.start(pair[0]), source.end(pair[1])
                yield Change(start, end, f"({source.text[start:end]})", 0.2, "precedence")


def _swaps(source: Source, left: Placed, weight: float) -> Iterator[Change]:
    """The operator after this operand."""
    if found := _BETWEEN.match(source.text, source.end(left)):
        old = " ".join(found[1].split())
        for family in (one for one in _FAMILIES if old in one):
            for new, commonness in family.items():
                prior = 1 if {old, new} in _OPPOSITES else min(1, 0.4 * math.sqrt(commonness / family[old]))
                prior = 1.2 if new == "%" and isinstance(left, ast.Constant) and "%" in str(left.value) else prior
                spaced = f" {new} " if new[0].isalpha() and not source.text[found.start(1) - 1].isspace() else new
                yield Change(found.start(1), found.end(1), spaced, weight * prior, "operator")


def conditions(node: ast.AST, near: NearbyCode) -> Iterator[Change]:
    source = near.source
    if isinstance(node, ast.BoolOp):
        word = " and " if isinstance(node.op, ast.And) else " or "
        for dropped in node.values:
            kept = [source.operand(one) if isinstance(one, ast.BoolOp) else source.of(one) for one in node.values]
            del kept[node.values.index(dropped)]
            yield source.put(node, word.join(kept), 0.25, "condition")
    if isinstance(node, ast.IfExp):
        yield source.put(
            node, f"{source.of(node.orelse)} if {source.of(node.test)} else {source.of(node.body)}", 0.3, "condition"
        )
    if not (isinstance(node, ast.expr) and _is_condition(source, node)):
        return
    text = source.of(node)
    tight = f"({text})" if isinstance(node, ast.BoolOp | ast.IfExp) else text
    yield source.put(node, f"not {tight}", 0.3, "condition")
    match node:
        case ast.Name() | ast.Attribute() | ast.Subscript() | ast.Call():
            yield source.put(node, f"{text} is not None", 0.3, "condition")
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            yield source.put(node, f"{source.operand(operand)} is None", 0.3, "condition")
        case ast.Compare(left=left, comparators=[ast.Constant(value=None)]):
            yield from (source.put(node, sign + source.of(left), 0.2, "condition") for sign in ("", "not "))
    if not isinstance(source.parent[node], ast.BoolOp):
        for name in near.in_scope(node):
            weight = 4 if near.is_unused(name, node) or name in text else 1
            for form in _GUARDS:
                yield source.put(node, form.format(name, tight), 0.02 * weight, "condition")


def _is_condition(source: Source, node: ast.expr) -> bool:
    parent = source.parent[node]
    return isinstance(parent, ast.BoolOp) or node is getattr(parent, "test", None) or node in getattr(parent, "ifs", ())
