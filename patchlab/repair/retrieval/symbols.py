"""What a file defines, calls and imports, by tree-sitter's grammars and their own queries for tags."""

import functools
import importlib
import importlib.resources
import posixpath
import re
from dataclasses import dataclass, field

from tree_sitter import Language, Node, Parser, Query, QueryCursor

GRAMMARS = {
    ".py": "python",
    **dict.fromkeys([".js", ".jsx", ".mjs", ".cjs"], "javascript"),
    **dict.fromkeys([".ts", ".mts", ".cts"], "typescript"),
    ".tsx": "tsx",
    ".go": "go",
    ".rs": "rust",
    ".java": "java",
    ".rb": "ruby",
    ".php": "php",
}
_IMPORTS = re.compile(r"import|use_declaration")


@dataclass(frozen=True)
class Symbol:
    name: str  # With the names of those around it, as in `Parser.parse`.
    first: int  # Lines, counted from 1.
    last: int
    holds_others: bool = False

    @property
    def own_name(self) -> str:
        return self.name.rpartition(".")[2]


@dataclass(frozen=True)
class Outline:
    symbols: list[Symbol] = field(default_factory=list)
    calls: frozenset[str] = frozenset()
    imports: frozenset[str] = frozenset()  # As paths without an ending, such as `package/module`.


@functools.cache
def _grammar(name: str) -> tuple[Language, Query]:
    package = "typescript" if name == "tsx" else name
    module = importlib.import_module(f"tree_sitter_{package}")
    language = Language((getattr(module, f"language_{name}", None) or module.language)())
    # TypeScript's query only adds to JavaScript's.
    packages = ["javascript", package] if package == "typescript" else [package]
    files = (importlib.resources.files(f"tree_sitter_{one}") / "queries" / "tags.scm" for one in packages)
    return language, Query(language, "\n".join(file.read_text() for file in files))


def _parse(path: str, text: str) -> tuple[Node, Query] | None:
    if not (name := GRAMMARS.get(posixpath.splitext(path)[1])):
        return None
    language, query = _grammar(name)
    return Parser(language).parse(text.encode(errors="replace")).root_node, query


def has_syntax_error(path: str, text: str) -> bool:
    parsed = _parse(path, text)
    return bool(parsed and parsed[0].has_error)


def outline_of(path: str, text: str) -> Outline:
    if not (parsed := _parse(path, text)):
        return Outline()
    definitions, calls = dict[tuple[int, int], tuple[str, Node]](), set[str]()
    for _, captures in QueryCursor(parsed[1]).matches(parsed[0]):
        name = _text(captures["name"][0]) if "name" in captures else ""
        for kind, (node, *_) in captures.items():
            if name and kind.startswith("definition."):
                definitions[node.start_byte, -node.end_byte] = name, node
            elif name and kind.startswith("reference."):
                calls.add(name)
    ordered = [definitions[key] for key in sorted(definitions)]
    symbols, around = [], list[tuple[str, Node]]()
    for number, (name, node) in enumerate(ordered, 1):
        around = [*(one for one in around if one[1].end_byte >= node.end_byte), (name, node)]
        holds = number < len(ordered) and ordered[number][1].start_byte < node.end_byte
        symbols.append(
            Symbol(".".join(one[0] for one in around), node.start_point[0] + 1, node.end_point[0] + 1, holds)
        )
    statements = (
        _text(node) for node in parsed[0].children if _IMPORTS.search(node.type) or "require" in _text(node)[:80]
    )
    imports = (name for statement in statements for name in re.findall(r"\w[\w./:\\-]*", statement[:500]))
    return Outline(
        symbols, frozenset(calls), frozenset(re.sub(r"\.[cm]?js$|::|[.\\]", "/", one).strip("/") for one in imports)
    )


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")
