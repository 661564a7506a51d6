"""PatchGym's task folders, in its schema 0.1."""

import json
import shlex
from pathlib import Path
from typing import Any

from msgspec import Struct

from patchlab.bench import trees
from patchlab.bench.exchange.imported import ImportedTask, for_export, parsed
from patchlab.bench.task import Bundle, InvalidTask, read_limited
from patchlab.workspace.paths import join
from patchlab.workspace.store import Store


class _Task(Struct):
    id: str
    base_commit: str
    prompt: str
    source_repo: str = ""
    target_commit: str = ""
    commit_subject: str = ""
    validation_command: str = ""
    created_at: str = ""
    test_patch: str = "hidden_tests.patch"
    solution_patch: str = "oracle_solution.patch"
    metadata: dict[str, Any] = {}


def write_task(store: Store, bundle: Bundle, folder: Path) -> None:
    task, imported = bundle.task, for_export(store, bundle)
    tests, solution = (
        [join(task.folder, change.path) for change in store.changes(task.base, tree)]
        for tree in (trees.with_hidden_tests(store, bundle), trees.with_oracle(store, bundle))
    )
    # PatchGym splits its command into words, and runs it without a shell at the repository's root.
    steps = [f"(cd {shlex.quote(join('.', task.folder, one.folder))} && {one.text})" for one in task.commands]
    plain = len(steps) == 1 and not join(task.folder, task.commands[0].folder)
    plain = plain and not set(task.commands[0].text) & set("&|;<>$*=(\n")
    fields = {
        "id": task.id,
        "source_repo": task.repository,
        "base_commit": task.base_commit,
        "target_commit": task.commit,
        "commit_subject": task.title,
        "validation_command": task.commands[0].text if plain else shlex.join(["sh", "-c", " && ".join(steps)]),
        "prompt": imported.prompt,
        "test_patch": "hidden_tests.patch",
        "solution_patch": "oracle_solution.patch",
        "test_files": tests,
        "solution_files": solution,
        "created_at": task.date,
        "schema_version": "0.1",
        "metadata": {"patchlab": imported.metadata},
    }
    (folder / "context").mkdir()
    (folder / "context" / "CODEX_TASK.md").write_bytes(imported.prompt.encode())
    (folder / "hidden_tests.patch").write_bytes(imported.hidden_tests)
    (folder / "oracle_solution.patch").write_bytes(imported.oracle)
    (folder / "task.json").write_text(json.dumps(fields, indent=2) + "\n")


def read_task(folder: Path) -> ImportedTask:
    task = parsed(read_limited(folder / "task.json"), _Task, "task.json")
    if outside := [name for name in (task.test_patch, task.solution_patch) if Path(name).name != name]:
        raise InvalidTask(f"Its patch {outside[0]} is not directly in its folder.")
    metadata = task.metadata.get("patchlab")
    return ImportedTask(
        id=task.id,
        prompt=task.prompt,
        hidden_tests=read_limited(folder / task.test_patch),
        oracle=read_limited(folder / task.solution_patch),
        base_commit=task.base_commit,
        commit=task.target_commit,
        title=task.commit_subject,
        date=task.created_at,
        repository=task.source_repo or None,
        tests=(task.validation_command,) if task.validation_command.strip() else (),
        metadata=None if metadata is None else str(metadata),
    )
