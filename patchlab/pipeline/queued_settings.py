"""The manifests and recipes of a run that starts from a ref. They are kept with its lab, since the ref may move."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from patchlab.labs.lab import Lab
from patchlab.planning.ref_settings import RefSettings
from patchlab.settings.project import ProjectFile


def keep_settings(lab: Lab, settings: RefSettings | None) -> None:
    for root, folder in _folders(lab).items():
        if settings and root in settings.copies:
            shutil.copytree(settings.copies[root], folder)


def queued_settings(lab: Lab, files: Mapping[Path, ProjectFile | None]) -> RefSettings:
    copies = {root: folder for root, folder in _folders(lab).items() if folder.is_dir()}
    refs = {Path(one.root): one.branch for one in lab.top_level if one.branch and Path(one.root) in copies}
    return RefSettings(files, copies, refs)


def _folders(lab: Lab) -> dict[Path, Path]:
    return {Path(one.root): lab.folder / "settings" / str(number) for number, one in enumerate(lab.top_level, 1)}
