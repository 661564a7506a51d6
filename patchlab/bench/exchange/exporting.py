"""Writing a suite's tasks, or a run's patches, for another harness."""

import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from patchlab.bench.exchange import harbor, patchgym, swebench
from patchlab.bench.runs import RunFolder
from patchlab.bench.suite import Suite, require_empty
from patchlab.bench.task import Bundle, InvalidTask
from patchlab.context import Context
from patchlab.errors import PatchlabError
from patchlab.workspace.store import Store

FOLDER_WRITERS: dict[str, Callable[[Store, Bundle, Path], None]] = {
    "harbor": harbor.write_task,
    "patchgym": patchgym.write_task,
}


@dataclass
class ExportResult:
    context: Context
    exported: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)

    @contextmanager
    def adding(self, task: str) -> Iterator[None]:
        try:
            yield
            self.exported.append(task)
        except InvalidTask as invalid:
            self.context.warn("task_skipped", f"Skipping {task}. {invalid.message}")
            self.skipped[task] = invalid.message


def export_folders(suite: Suite, ids: Sequence[str], kind: str, out: Path) -> ExportResult:
    require_empty(out)
    out.mkdir(parents=True, exist_ok=True)
    result = ExportResult(suite.context)
    with suite.reading() as store, tempfile.TemporaryDirectory(dir=out, prefix=".") as drafts:
        for bundle in suite.bundles(ids, result.skipped):
            with result.adding(bundle.task.id):
                (draft := Path(drafts, bundle.task.id)).mkdir()
                FOLDER_WRITERS[kind](store, bundle, draft)
                shutil.move(draft, out)
    return result


def export_instances(suite: Suite, ids: Sequence[str], out: Path) -> ExportResult:
    def records(store: Store) -> Iterator[dict[str, str]]:
        for bundle in suite.bundles(ids, result.skipped):
            with result.adding(bundle.task.id):
                yield swebench.instance_of(store, bundle)

    result = ExportResult(suite.context)
    with suite.reading() as store:
        swebench.write_records(_require_new(out), records(store))
    return result


def export_predictions(run: RunFolder, ids: Sequence[str], attempt: int, out: Path) -> ExportResult:
    """SWE-bench takes one patch for a task, so it gets those of one attempt."""

    def records(store: Store) -> Iterator[dict[str, str]]:
        for one, patch in run.patches():
            if one.attempt == attempt and one.task in ids:
                for bundle in run.suite.bundles([one.task], result.skipped):
                    with result.adding(one.task):
                        yield swebench.prediction_of(store, bundle, run, patch)

    if all(number != attempt for _, number in run.run.slots):
        raise PatchlabError("unknown_run", f"Run {run.run.id} has no attempt {attempt}.", "Give a lower --attempt.")
    result = ExportResult(run.suite.context)
    with run.suite.reading() as store:
        swebench.write_records(_require_new(out), records(store))
    return result


def _require_new(path: Path) -> Path:
    if path.exists():
        raise PatchlabError("not_empty", f"{path} is there already.", "Give --out a new file, or delete that one.")
    return path
