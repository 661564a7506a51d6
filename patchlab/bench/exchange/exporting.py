"""Writing a suite's tasks, or a run's patches, for another harness."""

import logging
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from patchlab.bench.exchange import harbor, patchgym, swebench
from patchlab.bench.runs import RunFolder
from patchlab.bench.suite import Suite, require_empty
from patchlab.bench.task import Bundle, Unfit
from patchlab.errors import PatchlabError
from patchlab.workspace.store import Store

log = logging.getLogger(__name__)

FOLDER_WRITERS: dict[str, Callable[[Store, Bundle, Path], None]] = {
    "harbor": harbor.write_task,
    "patchgym": patchgym.write_task,
}


@dataclass
class Shipment:
    exported: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)

    @contextmanager
    def adding(self, task: str) -> Iterator[None]:
        try:
            yield
            self.exported.append(task)
        except Unfit as unfit:
            log.warning("Skipping %s. %s", task, unfit.message)
            self.skipped[task] = unfit.message


def export_folders(suite: Suite, ids: Sequence[str], kind: str, out: Path) -> Shipment:
    require_empty(out)
    out.mkdir(parents=True, exist_ok=True)
    shipment = Shipment()
    with suite.reading() as store, tempfile.TemporaryDirectory(dir=out, prefix=".") as drafts:
        for bundle in suite.bundles(ids, shipment.skipped):
            with shipment.adding(bundle.task.id):
                (draft := Path(drafts, bundle.task.id)).mkdir()
                FOLDER_WRITERS[kind](store, bundle, draft)
                shutil.move(draft, out)
    return shipment


def export_instances(suite: Suite, ids: Sequence[str], out: Path) -> Shipment:
    def records(store: Store) -> Iterator[dict[str, str]]:
        for bundle in suite.bundles(ids, shipment.skipped):
            with shipment.adding(bundle.task.id):
                yield swebench.instance_of(store, bundle)

    shipment = Shipment()
    with suite.reading() as store:
        swebench.write_records(_new(out), records(store))
    return shipment


def export_predictions(run: RunFolder, ids: Sequence[str], attempt: int, out: Path) -> Shipment:
    """SWE-bench takes one patch for a task, so it gets those of one attempt."""

    def records(store: Store) -> Iterator[dict[str, str]]:
        for result, patch in run.patches():
            if result.attempt == attempt and result.task in ids:
                for bundle in run.suite.bundles([result.task], shipment.skipped):
                    with shipment.adding(result.task):
                        yield swebench.prediction_of(store, bundle, run, patch)

    if all(number != attempt for _, number in run.run.slots):
        raise PatchlabError("unknown_run", f"Run {run.run.id} has no attempt {attempt}.", "Give a lower --attempt.")
    shipment = Shipment()
    with run.suite.reading() as store:
        swebench.write_records(_new(out), records(store))
    return shipment


def _new(path: Path) -> Path:
    if path.exists():
        raise PatchlabError("not_empty", f"{path} is there already.", "Give --out a new file, or delete that one.")
    return path
