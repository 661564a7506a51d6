"""Templates for calls, their arguments, guards and whole statements."""

import ast
import itertools
from collections.abc import Iterator

from patchlab.repair.runtimes.search.nearby_code import NearbyCode
from patchlab.repair.runtimes.search.source import Change, Function, Placed, names_in, own_nodes

_WRAPPERS = (
    "abs({})",
    "int({})",
    "str({})",
    "list({})",
    "sorted({})",
    "len({})",
    "{}.strip()",
    "{}.lower()",
    "{}.copy()",
)
_EMPTY = ("None", "0", "False", "True", '""', "[]")


def arguments(node: ast.AST, near: NearbyCode) -> Iterator[Change]:
    source = near.source
    parts: list[ast.expr] = (
        node.args if isinstance(node, ast.Call) else node.elts if isinstance(node, ast.Tuple) else []
    )
    for one, other in itertools.combinations(parts if len(parts) <= 5 else [], 2):
        between = source.text[source.end(one) : source.start(other)]
        yield Change(
            source.start(one), source.end(other), source.of(other) + between + source.of(one), 0.3, "arguments"
        )
    if not isinstance(node, ast.Call):
        return
    given: list[Placed] = [*node.args, *node.keywords]
    given.sort(key=source.start)
    for kept, dropped in itertools.pairwise(given):
        yield Change(source.end(kept), source.end(dropped), "", 0.15, "arguments")
    name = node.func.attr if isinstance(node.func, ast.Attribute) else source.of(node.func)
    callee, local = near.functions.get(name), near.in_scope(node)
    takes = {one.arg for one in ast.walk(callee.args) if isinstance(one, ast.arg)} if callee else set()
    more = {one: 0.3 if near.is_unused(one, node) else 0.02 for one in local}
    more |= {f"{one}={one}": 0.5 for one in local if one in takes or near.is_unused(one, node)}
    more |= {"reverse=True": 0.5} if name in ("sorted", "sort") else {}
    more |= dict.fromkeys(["1", "0", "None"], 0.04)
    end = source.end(given[-1]) if given else source.end(node) - 1
    yield from (Change(end, end, f", {text}" if given else text, prior, "arguments") for text, prior in more.items())


def calls(node: ast.AST, near: NearbyCode) -> Iterator[Change]:
    source = near.source
    if isinstance(node, ast.Call):
        inner = [*node.args[:1], *([node.func.value] if isinstance(node.func, ast.Attribute) else [])]
        yield from (source.put(node, source.operand(one), 0.12, "call") for one in inner)
    if isinstance(node, ast.Name | ast.Attribute | ast.Call | ast.Subscript | ast.BinOp):
        parent = source.parent[node]
        if node is getattr(parent, "func", None) or isinstance(getattr(node, "ctx", None), ast.Store):
            return
        prior = 0.05 if isinstance(parent, ast.Return | ast.Assign | ast.For) else 0.015
        for form in (*_WRAPPERS, "{}()"):
            text = source.operand(node) if form.startswith("{") else source.of(node)
            yield source.put(node, form.format(text), prior, "call")


def statements(node: ast.AST, near: NearbyCode) -> Iterator[Change]:
    source = near.source
    if isinstance(node, Function):
        start = source.start(node)
        for name in near.decorators:
            yield Change(start, start, f"@{name}{source.break_before(node)}", 0.15, "decorator")
    if isinstance(node, ast.Break | ast.Continue):
        yield source.put(node, "continue" if isinstance(node, ast.Break) else "break", 1, "statement")
    if not isinstance(node, ast.Expr | ast.Assign | ast.AugAssign | ast.Return | ast.Break | ast.Continue):
        return
    text, parent, line = source.of(node), source.parent[node], source.break_before(node)
    yield source.put(node, "pass", 0.03, "statement")
    if isinstance(node, ast.Expr):
        yield source.put(node, f"return {text}", 0.2, "statement")
        if isinstance(node.value, ast.Call) and isinstance(node.value.func, ast.Attribute):
            yield source.put(node, f"{source.of(node.value.func.value)} = {text}", 0.2, "statement")
    block = getattr(parent, "body", [])
    for following in block[block.index(node) + 1 :][:1] if node in block else ():
        swapped = source.of(following) + line + text
        yield Change(source.start(node), source.end(following), swapped, 0.06, "order")
    if block[-1:] == [node] and isinstance(parent, ast.If):
        yield from (source.put(node, text + line + jump, 0.05, "statement") for jump in ("break", "continue"))
    if block[-1:] == [node] and isinstance(parent, ast.For | ast.While):
        start = source.start(node)
        yield Change(start - len(line), start, source.break_before(parent), 0.3 if block[1:] else 0, "indent")


def guards(node: ast.AST, near: NearbyCode) -> Iterator[Change]:
    source = near.source
    if not isinstance(node, ast.stmt) or source.of(node).startswith("elif") or not source.functions_around(node):
        return
    start, line = source.start(node), source.break_before(node)
    step = "\t" if "\t" in line else "    "
    in_loop = any(isinstance(one, ast.For | ast.While) for one in source.ancestors(node))
    crashes = f"{source.path}:{node.lineno}:" in near.failure or f'{source.path}", line {node.lineno},' in near.failure
    local, prior = near.in_scope(node), 0.1 if crashes else 0.004
    for name in sorted(names_in(node, ast.Load) & set(local)):
        ways_out = [*(["continue"] if in_loop else []), *(f"return {one}" for one in (*_EMPTY, *local[:4]))]
        for test, way_out in itertools.product((f"not {name}", f"{name} is None"), ways_out):
            yield Change(start, start, f"if {test}:{line}{step}{way_out}{line}", prior, "guard")
    for one in own_nodes(node) if crashes else ():
        if isinstance(one, ast.Subscript) and isinstance(one.ctx, ast.Load):
            for rest in ("", ", 0", *(f", {name}" for name in local[:4])):
                yield source.put(one, f"{source.of(one.value)}.get({source.of(one.slice)}{rest})", prior, "guard")
