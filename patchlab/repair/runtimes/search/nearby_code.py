"""The names and values that an edit may use: those near the code, or in the failure."""

import ast
import builtins
import re
from collections import Counter, defaultdict
from functools import cache, cached_property

from patchlab.repair.runtimes.search.source import Function, Source

_LARGE_TABLE = 8
_QUOTED = re.compile(r"'([^'\\\n]{0,80})'|\"([^\"\\\n]{0,80})\"")


class NearbyCode:
    def __init__(self, source: Source, failure: str) -> None:
        """`failure` is the issue and the tests' output."""
        self.source, self.failure = source, failure
        self.variables = cache(self._variables)

    def _variables(self, function: Function) -> dict[str, int]:
        """Each variable, with the line on which it is first bound."""
        bound = [(one.lineno, one.arg) for one in ast.walk(function) if isinstance(one, ast.arg)]
        names = (one for one in ast.walk(function) if isinstance(one, ast.Name) and isinstance(one.ctx, ast.Store))
        return {name: line for line, name in sorted([*bound, *((one.lineno, one.id) for one in names)], reverse=True)}

    def in_scope(self, node: ast.expr | ast.stmt) -> list[str]:
        functions = self.source.functions_around(node)
        names = (name for one in functions for name, line in self.variables(one).items() if line <= node.lineno)
        return [name for name in dict.fromkeys(names) if name not in ("self", "cls", "_")][:20]

    def is_unused(self, name: str, node: ast.AST) -> bool:
        """A variable that is set and never read was probably meant for somewhere."""
        around = next(iter(self.source.functions_around(node)), self.source.tree)
        return not any(around in self.source.ancestors(use) for use in self._uses[name])

    def relevance(self, node: ast.AST) -> float:
        """Every test runs the whole of a large table, so only the failure can tell which of its entries matter."""
        return max(self._entries.get(one, 0) for one in (node, *self.source.ancestors(node))) or 1

    @cached_property
    def _entries(self) -> dict[ast.AST, float]:
        quoted = {single or double for single, double in _QUOTED.findall(self.failure)}
        entries: dict[ast.AST, float] = {}
        for table in self.source.nodes:
            if isinstance(table, ast.Dict) and len(table.keys) >= _LARGE_TABLE:
                named = [isinstance(key, ast.Constant) and key.value in quoted for key in table.keys]
                if 0 < sum(named) <= len(named) / 2:
                    entries |= {value: 20 if found else 0.2 for value, found in zip(table.values, named, strict=True)}
        return entries

    @cached_property
    def _uses(self) -> defaultdict[str, list[ast.AST]]:
        uses = defaultdict[str, list[ast.AST]](list)
        for one in self.source.nodes:
            if isinstance(one, ast.Name) and isinstance(one.ctx, ast.Load):
                uses[one.id].append(one)
        return uses

    @cached_property
    def functions(self) -> dict[str, Function]:
        return {one.name: one for one in self.source.nodes if isinstance(one, Function)}

    @cached_property
    def globals(self) -> list[str]:
        targets = (target for one in self.source.tree.body if isinstance(one, ast.Assign) for target in one.targets)
        defined = (one.name for one in self.source.tree.body if isinstance(one, Function | ast.ClassDef))
        return [*(one.id for one in targets if isinstance(one, ast.Name)), *defined]

    @cached_property
    def attributes(self) -> defaultdict[str, Counter[str]]:
        """Attribute names, by the text of the expression before the dot."""
        found = defaultdict[str, Counter[str]](Counter)
        for one in self.source.nodes:
            if isinstance(one, ast.Attribute):
                found[self.source.of(one.value)][one.attr] += 1
        found["self"].update(self.functions.keys())
        return found

    @cached_property
    def numbers(self) -> list[float]:
        own = Counter(one.value for one in self._constants if isinstance(one.value, int | float))
        printed = Counter(map(float, re.findall(r"(?<![\w.:/-])\d{1,9}(?:\.\d{1,6})?(?![\w%])", self.failure[:4000])))
        values = [value for counts in (own, printed) for value, _ in counts.most_common(8)]
        return [int(value) if value == value // 1 else value for value in dict.fromkeys(values)]

    @cached_property
    def strings(self) -> list[str]:
        own = [one.value for one in self._constants if isinstance(one.value, str) and len(one.value) <= 80]
        return [*dict.fromkeys([*(single or double for single, double in _QUOTED.findall(self.failure)), *own])][:1000]

    @cached_property
    def exceptions(self) -> list[str]:
        """Those in the failure come first."""
        named = re.findall(r"\b[A-Z]\w*(?:Error|Exception|Iteration|Exit)\b", self.failure + self.source.text)
        usual = ["ValueError", "TypeError", "KeyError", "IndexError", "AttributeError", "Exception"]
        return [one for one in dict.fromkeys(named + usual) if hasattr(builtins, one) or one in self.source.text][:15]

    @cached_property
    def decorators(self) -> list[str]:
        own = (self.source.of(one) for function in self.functions.values() for one in function.decorator_list)
        return [*dict.fromkeys(["property", "staticmethod", "classmethod", *own])][:12]

    @cached_property
    def _constants(self) -> list[ast.Constant]:
        return [one for one in self.source.nodes if isinstance(one, ast.Constant)]
