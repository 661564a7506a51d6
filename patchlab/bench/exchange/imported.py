"""The form of a task that all formats share, and the metadata that makes a round trip lossless."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from patchlab.bench import trees
from patchlab.bench.history import TaskOptions
from patchlab.bench.task import FORMAT, HIDDEN_TESTS, ORACLE, PROMPT, Bundle, InvalidTask, digest, hash_of_fields
from patchlab.errors import name_some
from patchlab.evidence.report import Command
from patchlab.workspace.store import Store

Model = TypeVar("Model")


class ExportMetadata(Struct, frozen=True, kw_only=True):
    """Stored in a field that the other harness ignores."""

    title: str
    folder: str
    base_commit: str
    commit: str
    date: str
    base: str
    commands: list[Command]
    terms: TaskOptions
    hashes: dict[str, str]


@dataclass(frozen=True)
class ImportedTask:
    """Its patches start at the repository's root."""

    id: str
    prompt: str
    hidden_tests: bytes
    oracle: bytes
    base_commit: str = ""
    commit: str = ""
    title: str = ""
    date: str = ""
    repository: str | None = None
    tests: tuple[str, ...] = ()
    files: Path | None = None  # The base's files, if the format includes them.
    metadata: str | None = None


# A name for messages, and a function that reads the task or raises InvalidTask.
Listed = tuple[str, Callable[[], ImportedTask]]


def for_export(store: Store, bundle: Bundle, *, from_root: bool = True) -> ImportedTask:
    task, setup = bundle.task, bundle.task.setup
    if task.issue:
        raise InvalidTask("It is an open issue, and the format needs a known fix.")
    trees.require_files(store, task)
    changed = (trees.with_hidden_tests(store, bundle), trees.with_oracle(store, bundle))
    hidden, oracle = (trees.difference(store, task.base, tree, task.folder * from_root) for tree in changed)
    options = TaskOptions(
        (), task.code, task.timeout, setup.image, setup.install, setup.requirements, setup.ignore_detected, setup.recipe
    )
    metadata = ExportMetadata(
        **{
            name: getattr(task, name)
            for name in ("title", "folder", "base_commit", "commit", "date", "base", "commands")
        },
        terms=options,
        hashes=_hashes(bundle.prompt, hidden, oracle),
    )
    fields = msgspec.to_builtins(metadata)
    text = json.dumps({"format": FORMAT, **fields, "seal": hash_of_fields(fields)})
    return ImportedTask(
        task.id, bundle.prompt, hidden, oracle, task.base_commit, task.commit, task.title, task.date, metadata=text
    )


def checked_metadata(imported: ImportedTask) -> ExportMetadata | None:
    if imported.metadata is None:
        return None
    fields = parsed(imported.metadata, dict[str, Any], "Patchlab's own field")
    if fields.get("format") != FORMAT:
        raise InvalidTask(f"It was exported in format {fields.get('format')}, and this Patchlab reads format {FORMAT}.")
    metadata = parsed(imported.metadata, ExportMetadata, "Patchlab's own field")
    found = _hashes(imported.prompt, imported.hidden_tests, imported.oracle)
    altered = [_LABELS[name] for name in found if found[name] != metadata.hashes.get(name)]
    altered += ["its settings"] if hash_of_fields(fields) != fields.get("seal") else []
    altered += ["its base"] if imported.base_commit not in ("", metadata.base_commit) else []
    if altered:
        raise InvalidTask(f"It has been altered since it was exported: {name_some(altered)}.")
    return metadata


_LABELS = {PROMPT: "its prompt", HIDDEN_TESTS: "its tests", ORACLE: "its oracle"}


def _hashes(prompt: str, hidden: bytes, oracle: bytes) -> dict[str, str]:
    return {PROMPT: digest(prompt.encode(errors="replace")), HIDDEN_TESTS: digest(hidden), ORACLE: digest(oracle)}


def parsed(text: str | bytes, model: type[Model], what: str) -> Model:
    try:
        return msgspec.convert(json.loads(text), model)
    except (ValueError, RecursionError) as error:
        raise InvalidTask(f"{what} is malformed: {error}.") from error
