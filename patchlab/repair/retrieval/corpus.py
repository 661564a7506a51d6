"""The source files that can be found. Each is split into words at once, and parsed only when it is a candidate."""

import posixpath
import re
from collections import Counter
from functools import cached_property

from patchlab.repair.retrieval.symbols import GRAMMARS, Outline, Symbol, outline_of
from patchlab.repair.retrieval.terms import terms_of, words_of
from patchlab.repair.workspace import FILE_BYTES, Workspace

_UNPARSED = ".pyx .c .h .cc .cpp .hpp .cs .kt .scala .swift .sh .lua .ex .vue .svelte"
_ENDINGS = (*GRAMMARS, *_UNPARSED.split())
_DECLARATION = re.compile(r"(?:def|class|function|func|fn|struct|enum|interface|type|const) (\w+)")


def is_source(path: str) -> bool:
    return path.endswith(_ENDINGS) and not path.endswith(".min.js") and "node_modules/" not in path


class Document:
    def __init__(self, path: str, text: str) -> None:
        self.path, self.text = path, text
        self.terms = terms_of(words_of(text))

    @cached_property
    def module(self) -> str:
        return re.sub(r"/(?:__init__|index|mod)$", "", posixpath.splitext(self.path)[0])

    @cached_property
    def declared(self) -> frozenset[str]:
        """A quick guess at the names in `outline`, to tell which files are worth parsing."""
        return frozenset(_DECLARATION.findall(self.text))

    @cached_property
    def outline(self) -> Outline:
        return outline_of(self.path, self.text)

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def pieces(self) -> list[tuple[Symbol, Counter[str]]]:
        """Each symbol's terms, less those of the symbols inside it."""
        symbols = self.outline.symbols
        ends = [
            after.first - 1 if one.holds_others else one.last
            for one, after in zip(symbols, symbols[1:] + symbols[:1], strict=True)
        ]
        texts = (
            "\n".join([one.name, *self.lines[one.first - 1 : end]]) for one, end in zip(symbols, ends, strict=True)
        )
        return [(one, terms_of(words_of(text))) for one, text in zip(symbols, texts, strict=True)]


def read_document(workspace: Workspace, path: str) -> Document:
    return Document(path, (workspace.root / path).read_text("utf-8-sig", "replace"))


def read_corpus(workspace: Workspace) -> list[Document]:
    paths = (path for path in workspace.files() if is_source(path) and not workspace.is_test(path))
    return [read_document(workspace, path) for path in paths if (workspace.root / path).stat().st_size <= FILE_BYTES]
