"""Whether a runner would collect tests from a file that is not named like a test."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterator
from fnmatch import fnmatchcase

from patchlab.workspace.paths import ancestors, join
from patchlab.workspace.store import FOLDER, SUBMODULE, Store

_READ_BYTES = 2**20
_JAVASCRIPT = (".js", ".mjs", ".cjs", ".ts", ".jsx", ".tsx")
# Such a call works only under a runner, whereas any module may define a function named test_connection.
_CALLS_RUNNER = re.compile(rb"^(?:describe|it|test)\(['\"`]", re.MULTILINE)
_DEFINES_TESTS = re.compile(
    rb"^(?:(?:async )?def test_|class \w+(?:\(.*| extends \S*)TestCase\b|class Test\w*:)", re.MULTILINE
)
_ARGUMENTS = re.compile(r"\b(pytest|unittest|phpunit|manage\.py test)\s([^;&|\n]*)")
_NOT_COLLECTED = re.compile(r"--(?:cov|ignore|ignore-glob|deselect)[ =]\S+")
_SETTINGS_FILES = """
    pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini setup.cfg pyproject.toml
    phpunit.xml phpunit.xml.dist phpunit.dist.xml
"""
_PYTEST_SETTING = re.compile(r"(?ms)^\s*(?:python_files|testpaths)\s*[=:](.*?)(?=^\s*[\w.-]+\s*=|^\[|\Z)")
_WORD = re.compile(r"[\w.*?/-]+")


def is_collected(store: Store, tree: str, path: str, commands: Collection[str], is_test: Callable[[str], bool]) -> bool:
    """`commands` are the texts of the test commands and their scripts, and `is_test` knows the usual names."""
    if path.endswith(_JAVASCRIPT):
        return any(map(_CALLS_RUNNER.search, _contents(store, tree, [path])))
    if not path.endswith((".py", ".php")):
        return False
    content = b"".join(_contents(store, tree, [path]))
    if not _DEFINES_TESTS.search(content):
        return False
    globs = [*_named_by_commands(commands), *_named_by_settings(store, tree, path)]
    if any(fnmatchcase(f"/{path}", f"*/{posixpath.normpath(glob)}") for glob in globs):
        return True
    module = posixpath.basename(posixpath.splitext(path)[0].removesuffix("/__init__"))
    uses = [(file, line) for file, line in _lines_with(store, tree, module) if file != path]
    takes_tests = re.compile(rf"from \S*\b{re.escape(module)} import (?:\*|.*\b(?:test_|Test)\w*\b(?! as))")
    if any(is_test(file) and takes_tests.match(line) for file, line in uses):
        return True
    # A command may find its files in a way that cannot be read from it. Assertions that no code uses are tests.
    return not uses and b"assert" in content


def _contents(store: Store, tree: str, paths: Collection[str]) -> list[bytes]:
    files = [one for one in store.lookup(tree, paths).values() if one.mode not in (FOLDER, SUBMODULE)]
    return [store.read_start(one.oid, _READ_BYTES).removeprefix(b"\xef\xbb\xbf") for one in files]


def _named_by_commands(commands: Collection[str]) -> Iterator[str]:
    for runner, arguments in _ARGUMENTS.findall("\n".join(commands).replace("\\\n", " ")):
        for word in _WORD.findall(_NOT_COLLECTED.sub("", arguments)):
            if word.endswith((".py", ".php")):
                yield word
            elif runner not in ("pytest", "phpunit") and "*" not in word:  # As in package.module.Class.
                dotted = word.replace(".", "/")
                yield from (f"{module}.py" for module in (dotted, *ancestors(dotted)))


def _named_by_settings(store: Store, tree: str, path: str) -> Iterator[str]:
    files = [join(folder, name) for folder in {"", *ancestors(path)} for name in _SETTINGS_FILES.split()]
    for text in (content.decode(errors="replace") for content in _contents(store, tree, files)):
        yield from (word for value in _PYTEST_SETTING.findall(text) for word in _WORD.findall(value))
        for suites in re.findall(r"(?s)<testsuite\b.*?</testsuite>", text):
            yield from re.findall(r"<file>\s*([^<\s]+)", suites)
            for suffix, folder in re.findall(r"""<directory[^>]*suffix=["']([^"']+)[^>]*>\s*([^<\s]+)""", suites):
                yield f"{folder}/*{suffix}"


def _lines_with(store: Store, tree: str, word: str) -> Iterator[tuple[str, str]]:
    found = store.git.attempt("grep", "-I", "--null", "--word-regexp", "--fixed-strings", "-e", word, tree) or ""
    for row in found.split("\n"):
        file, _, line = row.removeprefix(f"{tree}:").partition("\0")
        if file.endswith((".py", ".php")):
            yield file, line.lstrip("\ufeff \t")
