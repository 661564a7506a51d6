"""Detecting a project's needs outside any lab, for `init` and `build-image`."""

import tempfile
from pathlib import Path

from patchlab.detection.needs import Needs
from patchlab.planning.project_files import ProjectFiles
from patchlab.planning.project_setup import detect_needs
from patchlab.records.lab import Options
from patchlab.workspace.snapshot import take_snapshot
from patchlab.workspace.sources import Source
from patchlab.workspace.store import Store


def survey(source: Source, files: ProjectFiles) -> Needs:
    with tempfile.TemporaryDirectory(dir=source.host.context.state_subfolder("cache"), prefix="survey-") as folder:
        store = Store(source.host.context, Path(folder)).create()
        store.borrow_from(source.host)
        tree = take_snapshot(store, source.host, [source.mount], Options()).raw
        return detect_needs(store, tree, [source.mount.prefix], files)
