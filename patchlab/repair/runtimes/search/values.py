"""Templates for constants, bounds and variables."""

import ast
import difflib
import json
from collections.abc import Iterator

from patchlab.repair.runtimes.search.nearby_code import NearbyCode
from patchlab.repair.runtimes.search.source import Change

_OPPOSITES = """
    min/max any/all int/float/round floor/ceil startswith/endswith strip/lstrip/rstrip lower/upper/title split/rsplit
    find/rfind index/rindex partition/rpartition ljust/rjust append/extend keys/values/items list/set/tuple/sorted
    bisect_left/bisect_right union/intersection/difference match/search/fullmatch pop/popleft copy/deepcopy sum/len
"""
_COUNTERPARTS = {name: group.split("/") for group in _OPPOSITES.split() for name in group.split("/")}


def constants(node: ast.AST, near: NearbyCode) -> Iterator[Change]:
    source = near.source
    others: dict[str, float] = {}
    match node:
        case ast.Constant(value=bool(value)):
            others = {str(not value): 1, "None": 0.1}
        case ast.Constant(value=None):
            others = dict.fromkeys(["True", "False", "0", '""', "[]", *near.in_scope(node)], 0.1)
        case ast.Constant(value=int(value) | float(value)):
            others = {repr(one): 0.06 for one in (*near.numbers, value * 2, value * 10, value // 10, -value, 0, 1)}
            for step in (-1, 1):
                moved = round(value + step, 12)
                others[hex(int(moved)) if source.of(node).startswith("0x") else repr(moved)] = 0.8
            if isinstance(getattr(source.parent[node], "op", None), ast.Add | ast.Sub | ast.USub):
                others.pop("0", None)  # Dropping the operand, or the sign, says the same, and better.
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=1)):
            others = {"0": 0.8}
        case ast.Constant(value=str(value)) if len(value) <= 200 and not isinstance(source.parent[node], ast.JoinedStr):
            alike = difflib.get_close_matches(value, near.strings, 6, 0.3)
            trimmed = [value[start : len(value) - end] for start in range(3) for end in range(3)]
            found = dict.fromkeys([*trimmed, value.lower(), value.upper(), f"{value} ", "", " "], 0.04)
            quote = repr if source.of(node).startswith("'") else lambda text: json.dumps(text, ensure_ascii=False)
            others = {quote(one): prior for one, prior in (found | dict.fromkeys(alike, 0.15)).items() if one != value}
        case ast.List(elts=[]) | ast.Tuple(elts=[]) | ast.Dict(keys=[]):
            others = {name: 0.6 if near.is_unused(name, node) else 0.2 for name in near.in_scope(node)}
    if isinstance(node, ast.expr):
        yield from (source.put(node, text, prior, "constant") for text, prior in others.items())


def bounds(node: ast.AST, near: NearbyCode) -> Iterator[Change]:
    source = near.source
    if isinstance(node, ast.Name | ast.Attribute | ast.Call | ast.BinOp) and not isinstance(
        getattr(node, "ctx", None), ast.Store
    ):
        match source.parent[node]:
            case ast.Slice() | ast.Call(func=ast.Name(id="range")):
                prior = 0.4
            case ast.Subscript(slice=index) if index is node:
                prior = 0.25
            case ast.Compare(ops=[ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE() | ast.Eq()]):
                prior = 0.08
            case ast.Return() | ast.Assign() | ast.BinOp():
                prior = 0.04
            case _:
                return
        wrap = "({})" if isinstance(source.parent[node], ast.BinOp) else "{}"
        yield from (source.put(node, wrap.format(f"{source.of(node)} {sign} 1"), prior, "bound") for sign in "+-")
        yield source.put(node, f"-{source.operand(node)}", 0.04, "sign")
    if isinstance(node, ast.Slice) and node.lower and node.upper:
        yield source.put(node, f"{source.of(node.lower)}:", 0.1, "bound")
        yield source.put(node, f":{source.of(node.upper)}", 0.1, "bound")


def variables(node: ast.AST, near: NearbyCode) -> Iterator[Change]:
    source = near.source
    if isinstance(node, ast.Name) and node.id not in ("self", "cls"):
        local = near.in_scope(node)
        if node.id in local:
            others = {name: 0.7 if near.is_unused(name, node) else 0.4 / len(local) ** 0.5 for name in local}
            others = {name: prior * (1 if isinstance(node.ctx, ast.Load) else 0.2) for name, prior in others.items()}
        elif node.id.endswith(("Error", "Exception")) or isinstance(source.parent[node], ast.ExceptHandler):
            others = {name: 0.6 / place**0.5 for place, name in enumerate(near.exceptions, 1)}
        else:
            others = _similar_names(node.id, near.globals + local)
        yield from (source.put(node, name, prior, "variable") for name, prior in others.items())
    if isinstance(node, ast.Attribute):
        end, known = source.end(node), near.attributes[source.of(node.value)]
        for name, prior in _similar_names(node.attr, [name for name, _ in known.most_common(60)]).items():
            yield Change(end - len(node.attr), end, name, prior, "attribute")


def _similar_names(name: str, known: list[str]) -> dict[str, float]:
    alike = difflib.get_close_matches(name, known, 9, 0)
    return {one: 0.25 / place for place, one in enumerate(alike, 1)} | dict.fromkeys(_COUNTERPARTS.get(name, ()), 0.6)
