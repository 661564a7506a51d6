"""Detecting a project's needs outside any lab, for `init` and `build-image`."""

import tempfile
from dataclasses import replace
from pathlib import Path

from patchlab.detection.needs import Needs
from patchlab.planning.project_files import Admitted, ProjectFiles
from patchlab.planning.project_setup import detect_needs
from patchlab.planning.request import SessionRequest, with_defaults
from patchlab.records.lab import Mount, Options
from patchlab.workspace.snapshot import take_snapshot
from patchlab.workspace.sources import Source
from patchlab.workspace.store import Store


def survey(source: Source, files: ProjectFiles) -> Needs:
    files = _as_for_create(source, files) if files.compose else files
    with tempfile.TemporaryDirectory(dir=source.host.context.state_subfolder("cache"), prefix="survey-") as folder:
        store = Store(source.host.context, Path(folder)).create()
        store.borrow_from(source.host)
        tree = take_snapshot(store, source.host, [source.mount], Options()).raw
        return detect_needs(store, tree, [source.mount.prefix], files)


def _as_for_create(source: Source, files: ProjectFiles) -> ProjectFiles:
    """With the trust and the defaults that `create` would find."""
    context, in_place = source.host.context, replace(source, mount=Mount(source.mount.prefix, source.mount.prefix))
    for one in files.compose_requests(context):
        if one.status == "trusted":
            files.trust_compose(one.folder)
    request = with_defaults(context, SessionRequest(), [in_place])
    given = {name: context.environment.get(name) if v is None else v for name, v in request.variables.items()}
    variables = {name: value for name, value in given.items() if value is not None}
    admitted = Admitted.by(Options(**request.options), {source.path: source.mount.prefix}, variables)
    return replace(files, admitted=admitted)
