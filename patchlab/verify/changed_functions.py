"""Which Python functions a patch changes, so that a run can tell the tests that call them from those that do not."""

import ast
import posixpath
import threading
import warnings
from collections.abc import Iterable, Sequence

from patchlab.evidence.globs import RUNNER_FILES, TESTS
from patchlab.workspace.paths import matcher
from patchlab.workspace.store import Change, Entry, Store, is_file

_READ_BYTES = 2**19
_MAX_FILES = 200
_PROSE = "/*.md /*.rst /docs/**/*.md /docs/**/*.rst /.github/ /CHANGES /CHANGES.txt /CHANGELOG /NEWS /AUTHORS"
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_PARSING = threading.Lock()  # The filters of warnings are global.


class _NotOnlyFunctions(Exception):
    pass


def changed_functions(store: Store, before: str, afters: Iterable[str]) -> list[str]:
    """As FILE:QUALIFIED_NAME, or FILE:* for a whole file of tests. Empty if anything else may affect a test.

    FILE has no folder, since the tests may run an installed copy.
    """
    is_test, is_runner, is_prose = (matcher(globs.split()) for globs in (TESTS, RUNNER_FILES, _PROSE))
    changes = {change for after in afters for change in store.changes(before, after)}
    if len(changes) > _MAX_FILES:
        return []
    found = set()
    for change in changes:
        file, of_tests = posixpath.basename(change.path), is_test(change.path) and not is_runner(change.path)
        try:
            found |= {f"{file}:{name}" for name in _in_file(store, change)}
        except (_NotOnlyFunctions, SyntaxError, ValueError, RecursionError, MemoryError):
            if of_tests and file.endswith(".py"):
                found.add(f"{file}:*")
            elif not (of_tests or is_prose(change.path)):
                return []
    return sorted(found)


def _in_file(store: Store, change: Change) -> set[str]:
    if not change.path.endswith(".py"):
        raise _NotOnlyFunctions
    old, new = _parse(store, change.old), _parse(store, change.new)
    used = {getattr(node, field, "") for node in ast.walk(old) for field in ("id", "name", "asname")}
    return _in_body(old.body, new.body, "", used)


def _parse(store: Store, entry: Entry | None) -> ast.Module:
    text = store.read_start(entry.oid, _READ_BYTES) if entry and is_file(entry) else b""
    if len(text) == _READ_BYTES or (entry and not is_file(entry)):
        raise _NotOnlyFunctions
    with _PARSING, warnings.catch_warnings(action="ignore"):
        return ast.parse(text)


def _in_body(old: Sequence[ast.stmt], new: Sequence[ast.stmt], prefix: str, used: set[str] | None) -> set[str]:
    """Statements may be added if they only bind names that are not `used`. With None, only methods may be."""
    (old_functions, old_rest), (new_functions, new_rest) = _parts(old), _parts(new)
    if old_functions.keys() - new_functions.keys():  # Another may now be called in its place.
        raise _NotOnlyFunctions
    found = {prefix + name for name, dumps in new_functions.items() if dumps != old_functions.get(name)}
    for statement in new_rest:
        if old_rest and _outline(old_rest[0]) == _outline(statement):
            if isinstance(earlier := old_rest.pop(0), ast.ClassDef) and isinstance(statement, ast.ClassDef):
                found |= _in_body(earlier.body, statement.body, f"{prefix}{statement.name}.", None)
        elif used is None or not (bound := _bound(statement)) or bound & used:
            raise _NotOnlyFunctions
        elif isinstance(statement, ast.ClassDef):
            found |= _in_body([], statement.body, f"{prefix}{statement.name}.", set())
    if old_rest:
        raise _NotOnlyFunctions
    return found


def _parts(body: Sequence[ast.stmt]) -> tuple[dict[str, list[str]], list[ast.stmt]]:
    """The functions, and the other statements without docstrings, with one import for each name."""
    functions: dict[str, list[str]] = {}
    rest: list[ast.stmt] = []
    for one in body:
        if isinstance(one, _FUNCTIONS):
            functions.setdefault(one.name, []).append(ast.dump(one))
        elif isinstance(one, ast.ImportFrom):
            rest += [ast.ImportFrom(one.module, [alias], one.level) for alias in one.names]
        elif isinstance(one, ast.Import):
            rest += [ast.Import([alias]) for alias in one.names]
        elif not (isinstance(one, ast.Expr) and isinstance(one.value, ast.Constant)):
            rest.append(one)
    return functions, rest


def _outline(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.ClassDef):
        return [statement.name, *map(ast.dump, [*statement.bases, *statement.keywords, *statement.decorator_list])]
    return [ast.dump(statement)]


def _bound(statement: ast.stmt) -> set[str]:
    """The names that it binds, if it does nothing else."""
    match statement:
        case ast.ClassDef(name=name):
            return {name}
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return {name} if not name.startswith("__") else set()
        case ast.Import(names=[alias]) | ast.ImportFrom(names=[alias]):
            return {alias.asname or alias.name} - {"*"}
    return set()
