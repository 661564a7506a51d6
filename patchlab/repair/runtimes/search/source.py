"""A Python file as text and tree together, so that an edit disturbs nothing around it."""

import ast
import itertools
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from patchlab.repair.gate import Edit

Function = ast.FunctionDef | ast.AsyncFunctionDef
Statement = ast.stmt | ast.ExceptHandler
Placed = ast.expr | ast.keyword | ast.arg | Statement

_BODIES = ("body", "orelse", "finalbody", "handlers", "cases")
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n|\Z)")


@dataclass(frozen=True)
class Change:
    start: int
    end: int
    text: str
    prior: float  # How likely a bug is to be of this kind, from 0 to about 1.
    template: str


def own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """A statement's parts, without its annotations or the statements inside it."""
    yield node
    for name, value in ast.iter_fields(node):
        if name not in ("annotation", "returns") and not (name in _BODIES and isinstance(node, Statement)):
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, ast.AST):
                    yield from own_nodes(child)


def names_in(node: ast.AST, context: type[ast.expr_context]) -> set[str]:
    found = (
        one for one in own_nodes(node) if isinstance(one, ast.Name | ast.Attribute) and isinstance(one.ctx, context)
    )
    return {one.id if isinstance(one, ast.Name) else one.attr for one in found}


class Source:
    def __init__(self, path: str, text: str) -> None:
        self.path, self.text = path, text.removeprefix("\ufeff")
        with warnings.catch_warnings(action="ignore"):
            self.tree = ast.parse(self.text)
        self.lines = _LINE.findall(self.text)
        self.newline = "\r\n" if self.lines[0].endswith("\r\n") else "\n"
        self._starts = [0, *itertools.accumulate(map(len, self.lines))]
        self.nodes = list(ast.walk(self.tree))
        self.parent = {child: node for node in self.nodes for child in ast.iter_child_nodes(node)}

    def _offset(self, line: int, column: int) -> int:
        return self._starts[line - 1] + len(self.lines[line - 1].encode()[:column].decode(errors="ignore"))

    def start(self, node: Placed) -> int:
        return self._offset(node.lineno, node.col_offset)

    def end(self, node: Placed) -> int:
        return self._offset(node.end_lineno or 0, node.end_col_offset or 0)

    def of(self, node: Placed) -> str:
        return self.text[self.start(node) : self.end(node)]

    def operand(self, node: ast.expr) -> str:
        """Its text, such that it stays whole beside any operator."""
        loose = ast.BinOp | ast.BoolOp | ast.Compare | ast.IfExp | ast.UnaryOp | ast.Lambda | ast.NamedExpr
        return f"({self.of(node)})" if isinstance(node, loose) else self.of(node)

    def put(self, node: Placed, text: str, prior: float, template: str) -> Change:
        return Change(self.start(node), self.end(node), text, prior, template)

    def break_before(self, node: Placed) -> str:
        """A new line, indented as this node's is."""
        line: str = self.lines[node.lineno - 1]
        return self.newline + line[: len(line) - len(line.lstrip())]

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parent:
            yield (node := self.parent[node])

    def functions_around(self, node: ast.AST) -> list[Function]:
        """The innermost first."""
        return [one for one in self.ancestors(node) if isinstance(one, Function)]

    @cached_property
    def statements(self) -> dict[Statement, range]:
        """Each with the lines that run when it does."""
        found = {}
        for node in self.nodes:
            if isinstance(node, Statement) and not (
                isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
            ):
                parts = [one for one in own_nodes(node) if isinstance(one, ast.expr)]
                last = max([node.lineno, *(one.end_lineno or 0 for one in parts)])
                found[node] = range(min([node.lineno, *(one.lineno for one in parts)]), last + 1)
        return found

    def changed(self, change: Change) -> str:
        return self.text[: change.start] + change.text + self.text[change.end :]

    def alone(self, function: Function, change: Change | None = None) -> str:
        """Source with only this function, on its own lines, which is far quicker to compile than the file."""
        first = min(one.lineno for one in (function, *function.decorator_list))
        above = [""] * (first - 1)
        for node in self.ancestors(function):
            if isinstance(node, Statement):
                indent = self.break_before(node).removeprefix(self.newline)
                above[node.lineno - 1] = indent + (f"class {node.name}:" if isinstance(node, ast.ClassDef) else "if 1:")
        for node in self.tree.body:
            if isinstance(node, ast.ImportFrom) and node.module == "__future__":
                above[node.lineno - 1] = ast.unparse(node)
        text = self.changed(change) if change else self.text
        return "\n".join([*above, text[self._starts[first - 1] : self.end(function) + len(text) - len(self.text)]])

    def edit(self, change: Change) -> Edit:
        """With as many lines around it as make it unique."""
        start, end = change.start, change.end
        while True:
            start = self.text.rfind("\n", 0, max(start - 1, 0)) + 1
            end = self.text.find("\n", end) + 1 or len(self.text)
            old = self.text[start:end]
            if self.text.find(old, self.text.find(old) + 1) < 0:
                return Edit(self.path, old, self.text[start : change.start] + change.text + self.text[change.end : end])
