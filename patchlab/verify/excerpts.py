"""Finding a test's text, before and after a patch, from nothing but its id."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import PurePosixPath
from typing import NamedTuple

from patchlab.evidence.report import Role
from patchlab.workspace.store import FOLDER, SUBMODULE, Store

MAX_SHOWN = 200  # Changed tests.

_READ_BYTES = 2**20
_MAX_FILES = 1000
_MAX_LINES = 200
_LINE_LENGTH = 1000
_DEFINITION = r"\b(?:def|func|fn|fun|function|void)\s+(?:\([^)\n]*\)\s*)?{0}\b"
_TITLE = r"""\b(?:it|test|specify)\b[^\n'"`]*(['"`]){0}\1"""
_ANY_TEST = _DEFINITION.format(r"\w+") + "|" + _TITLE.format(r"[^\n]*?")
_IMPORT = re.compile(r"\s*(?:import|from|use|require|package)\b|.*\brequire\(")


class _File(NamedTuple):
    path: str
    old: str
    new: str


class Excerpts:
    def __init__(self, store: Store, before: str, after: str, roles: Mapping[str, Role]) -> None:
        self._store, self._trees = store, (before, after)
        self._paths = [path for path, role in roles.items() if role != "code"]
        self._tests = {path for path, role in roles.items() if role in ("test", "both")}
        self.touches_tests = bool(self._tests)
        self._edits: dict[tuple[str, ...], tuple[str, str]] = {}

    def is_unchanged(self, name: str) -> bool:
        """False if that cannot be told."""
        if any(texts := self._texts(name, self._named(name) or self._files)):
            return texts[0] == texts[1]
        return not self._named(name) and len(self._paths) <= _MAX_FILES

    def shown(self, name: str, new_name: str | None) -> tuple[str, str]:
        """The test's old and new text. If those are equal, the changed lines of its file, or else of all test files."""
        named = [*dict.fromkeys([*self._named(name), *self._named(new_name or name)])]
        olds, news = self._texts(name, named or self._files)
        old, new = [one for one in olds if one not in news], [one for one in news if one not in olds]
        if old or new:
            return _cut("\n\n".join(old)), _cut("\n\n".join(new))
        paths = tuple(file.path for file in named or self._files)
        if paths not in self._edits:
            self._edits[paths] = self._changed_lines(paths)
        return self._edits[paths]

    def altered_files(self, except_of: Iterable[str]) -> set[str]:
        """The test files to which the patch does more than add, move or import, without those of these tests."""
        files = [one for one in self._files if one.path in self._tests]
        kept = {piece for one in files for piece in _pieces(one.new)}
        altered = {one.path for one in files if len(one.old) >= _READ_BYTES or not kept.issuperset(_pieces(one.old))}
        altered |= self._tests.intersection(self._paths[_MAX_FILES:])
        return altered and altered - {one.path for name in except_of for one in self._named(name)}

    @cached_property
    def _files(self) -> list[_File]:
        paths = self._paths[:_MAX_FILES]
        sides = []
        for tree in self._trees:
            entries = self._store.lookup(tree, paths)
            oids = {path: one.oid for path, one in entries.items() if one.mode not in (FOLDER, SUBMODULE)}
            starts = (next(pieces, b"")[:_READ_BYTES] for pieces in self._store.contents([*oids.values()]))
            texts = (start.decode("utf-8-sig", "replace").replace("\r\n", "\n") for start in starts)
            sides.append(dict(zip(oids, texts, strict=True)))
        return [_File(path, sides[0].get(path, ""), sides[1].get(path, "")) for path in paths]

    def _named(self, name: str) -> list[_File]:
        """The files that a test id names, by path or else as a module or class."""
        words = set(re.findall(r"[\w-]+", name))
        exact = [one for one in self._files if one.path in name]
        return exact or [one for one in self._files if PurePosixPath(one.path).name.partition(".")[0] in words]

    def _texts(self, name: str, files: Sequence[_File]) -> tuple[list[str], list[str]]:
        for title in _titles(name):
            heading = f"{_DEFINITION}|{_TITLE}".format(re.escape(title))
            old = [text for file in files if title in file.old for text in _blocks(file.old, heading)]
            if old:
                return old, [text for file in files if title in file.new for text in _blocks(file.new, heading)]
        return [], []

    def _changed_lines(self, paths: Sequence[str]) -> tuple[str, str]:
        if not paths:
            return "", ""
        start, _ = diff_start(self._store, "-M", *self._trees, "--", *paths[:100])
        old, new, in_hunk, names = [], [], False, ["", ""]
        for line in start.decode(errors="replace").replace("\ufeff", "").replace("\r\n", "\n").split("\n"):
            in_hunk = line.startswith("@@") or (in_hunk and not line.startswith("diff "))
            if not in_hunk and line.startswith(("--- ", "+++ ")):
                names[line[0] == "+"] = re.sub(r'^("?)[ab]/|^/dev/null', r"\1", line[4:].rstrip("\t"))
            elif line.startswith("@@"):
                old.append(f"@@ {names[0] or names[1]}")
                new.append(f"@@ {names[1] or names[0]}")
            elif in_hunk:
                old += [line[1:]] * line.startswith((" ", "-"))
                new += [line[1:]] * line.startswith((" ", "+"))
        return _cut("\n".join(old)), _cut("\n".join(new))


def diff_start(store: Store, *arguments: str) -> tuple[bytes, int]:
    """The first 1 MiB of a diff, and the length of the rest."""
    with store.git.stream("diff-tree", "-r", "--patch", *arguments) as stream:
        return stream.read(_READ_BYTES), sum(map(len, iter(lambda: stream.read(2**20), b"")))


def _titles(name: str) -> list[str]:
    """What the test may be called in its file: each runner adds its own prefixes, parameters and subtests."""
    name = re.sub(r"(?: #\d+)+$", "", name)
    last = name.rpartition("::")[2]
    bare = re.split(r"[\[(/]| with data set", name.partition("[")[0].rpartition("::")[2])[0]
    return [*filter(None, dict.fromkeys([last, last.rpartition(" > ")[2], bare, bare.rpartition(".")[2]]))]


def _blocks(text: str, heading: str) -> Iterator[str]:
    """Each match's line, with the decorators above it and all that is indented below it."""
    lines = text.split("\n")
    for match in re.finditer(heading, text):
        first = text.count("\n", 0, match.start())
        depth, last, quotes = _depth(lines[first]), first, _quotes(lines[first])
        for number in range(first + 1, len(lines)):
            line = lines[number]
            belongs = _depth(line) > depth or (_depth(line) == depth and line.lstrip().startswith(tuple("{})]")))
            if line.strip() and quotes % 2 == 0 and not belongs:
                break
            quotes += _quotes(line)
            last = number if line.strip() else last
        for number in range(first - 1, -1, -1):
            line = lines[number]
            if re.search(_DEFINITION.format(r"\w+"), line):
                break
            if _depth(line) == depth and line.lstrip().startswith(("@", "#[")):
                first = number
            elif not line.strip() or (_depth(line) <= depth and line.lstrip()[0] not in ")]"):
                break
        yield "\n".join(line[min(depth, _depth(line)) :] for line in lines[first : last + 1])


def _pieces(text: str) -> list[str]:
    """Each whole function or test, and each line that is no import."""
    return [*_blocks(text, _ANY_TEST), *(one.strip() for one in text.split("\n") if one and not _IMPORT.match(one))]


def _depth(line: str) -> int:
    return len(line) - len(line.lstrip())


def _quotes(line: str) -> int:
    """Count the delimiters of multi-line strings."""
    return len(re.findall("\"\"\"|'''|`", line))


def _cut(text: str) -> str:
    lines = [line if len(line) <= _LINE_LENGTH else f"{line[:_LINE_LENGTH]}…" for line in text.split("\n")]
    return "\n".join([*lines[:_MAX_LINES], *["… The diff has the rest."] * (len(lines) > _MAX_LINES)])
