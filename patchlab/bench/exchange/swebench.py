"""SWE-bench's instances and predictions."""

import functools
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from patchlab.bench import trees
from patchlab.bench.exchange.imported import ImportedTask, Listed, Model, for_export
from patchlab.bench.runs import RunFolder, Slot
from patchlab.bench.task import Bundle, InvalidTask
from patchlab.context import Context
from patchlab.errors import PatchlabError, UsageError, name_some
from patchlab.records.storage import replacing
from patchlab.workspace.host import find_host
from patchlab.workspace.store import Store

_FILE_BYTES = 512 * 2**20


class _Instance(Struct):
    instance_id: str
    base_commit: str
    problem_statement: str
    patch: str
    test_patch: str
    created_at: Any = ""
    patchlab: str | None = None


class _Prediction(Struct):
    instance_id: str
    model_patch: str | None
    model_name_or_path: str | None = None


def instance_of(store: Store, bundle: Bundle) -> dict[str, str]:
    task, imported = bundle.task, for_export(store, bundle)
    return {
        "instance_id": task.id,
        "repo": _repository_name(store.context, task.repository),
        "base_commit": task.base_commit,
        "environment_setup_commit": task.base_commit,
        "problem_statement": imported.prompt,
        "hints_text": "",
        "created_at": task.date,
        "version": "",
        "patch": _text(imported.oracle),
        "test_patch": _text(imported.hidden_tests),
        "FAIL_TO_PASS": json.dumps(task.fail_to_pass),
        "PASS_TO_PASS": json.dumps(task.pass_to_pass),
        "patchlab": str(imported.metadata),
    }


def prediction_of(store: Store, bundle: Bundle, folder: RunFolder, patch: bytes) -> dict[str, str]:
    task = bundle.task
    if task.folder:
        patch = trees.difference(store, task.base, trees.apply(store, task.base, patch, "The patch"), task.folder)
    return {"instance_id": task.id, "model_name_or_path": folder.run.name, "model_patch": _text(patch)}


def write_records(path: Path, records: Iterable[dict[str, str]]) -> None:
    """Write a JSON array or JSON lines, by the file's suffix, as SWE-bench expects."""
    if path.suffix not in (".json", ".jsonl"):
        raise UsageError(f"SWE-bench would not read {path}.", "Give --out a file that ends in .jsonl or .json.")
    path.parent.mkdir(parents=True, exist_ok=True)
    start, between, end = (b"[", b",\n", b"]\n") if path.suffix == ".json" else (b"", b"\n", b"\n")
    with replacing(path) as file:
        file.write(start)
        for number, record in enumerate(records):
            file.write(between * bool(number) + json.dumps(record).encode())
        file.write(end if file.tell() else b"")


def holds_predictions(path: Path) -> bool:
    return any(isinstance(record, dict) and "model_patch" in record for _, record in _records(path))


def read_instances(path: Path) -> Iterator[Listed]:
    for name, record in _records(path):
        yield name, functools.partial(_imported, record)


def read_predictions(
    context: Context, path: Path, known: Iterable[str], skipped: dict[str, str]
) -> tuple[str, dict[Slot, bytes]]:
    """The model's name and patches. Several patches for one task are separate attempts."""
    ids, models, seen, patches = set(known), set(), Counter[str](), {}
    for name, record in _records(path):
        try:
            one = _converted(record, _Prediction)
            if one.instance_id not in ids:
                raise InvalidTask("It is for no task here.")
        except InvalidTask as invalid:
            context.warn("prediction_skipped", f"Skipping {name}. {invalid.message}")
            skipped[name] = invalid.message
            continue
        models.add(one.model_name_or_path or path.stem)
        seen[one.instance_id] += 1
        patches[one.instance_id, seen[one.instance_id]] = _patch(one.model_patch or "")
    if len(models) > 1:
        raise PatchlabError("invalid_file", f"{path} mixes {name_some(models)}.", "Give each model a file of its own.")
    return " ".join(next(iter(models), path.stem).split())[:80], patches


def _imported(record: object) -> ImportedTask:
    one = _converted(record, _Instance)
    return ImportedTask(
        id=one.instance_id,
        prompt=one.problem_statement,
        hidden_tests=_patch(one.test_patch),
        oracle=_patch(one.patch),
        base_commit=one.base_commit,
        date=str(one.created_at),
        metadata=one.patchlab,
    )


def _converted(record: object, model: type[Model]) -> Model:
    if isinstance(record, Exception):
        raise InvalidTask(f"It is not JSON: {record}.")
    try:
        return msgspec.convert(record, model)
    except msgspec.ValidationError as error:
        raise InvalidTask(f"It is malformed: {error}.") from error


def _records(path: Path) -> Iterator[tuple[str, object]]:
    """Yield (name for messages, record). For a line of invalid JSON, the record is the exception."""
    try:
        if path.stat().st_size > _FILE_BYTES:
            raise ValueError("it is over 512 MiB")
        if path.suffix.lower() == ".json":
            whole = json.loads(path.read_bytes())
            lone = not isinstance(whole, dict | list) or "instance_id" in whole
            found = [whole] if lone else list(whole.values()) if isinstance(whole, dict) else whole
            yield from (_named(record, f"record {number}") for number, record in enumerate(found, 1))
            return
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(file, 1):
                if number == 1 and line.lstrip().startswith("["):
                    raise ValueError("it holds one JSON array, so its name has to end in .json")
                try:
                    record = json.loads(line) if line.strip() else ...
                except (ValueError, RecursionError) as error:
                    record = error
                if record is not ...:
                    yield _named(record, f"line {number}")
    except (ValueError, RecursionError) as error:
        hint = "SWE-bench's files are JSON in UTF-8: one array in a .json, or a record to a line in a .jsonl."
        raise PatchlabError("invalid_file", f"{path} cannot be read: {error}.", hint) from error


def _named(record: object, place: str) -> tuple[str, object]:
    name = record.get("instance_id") if isinstance(record, dict) else None
    return name[:200] if isinstance(name, str) and name else place, record


def _text(patch: bytes) -> str:
    try:
        return patch.decode()
    except UnicodeDecodeError:
        raise InvalidTask("Its patch is not UTF-8, which SWE-bench cannot hold.") from None


def _patch(text: str) -> bytes:
    """Harnesses often strip a patch's last line ending, which git needs."""
    return (text if text.endswith("\n") else f"{text}\n").encode(errors="replace") if text.strip() else b""


def _repository_name(context: Context, root: str) -> str:
    host = find_host(context, Path(root))
    origin = host.configuration.get("remote.origin.url", "") if host else ""
    found = re.fullmatch(r"(?:\w+://[^/]+/|[^/]+:)(?:.*/)?([^/]+/[^/]+?)(?:\.git)?/?", origin)
    return found[1] if found else f"local/{Path(root).name}"
