"""The API for a front end whose caller is a model. That front end decides which calls and keywords to offer."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from patchlab import events
from patchlab.api.client import Patchlab
from patchlab.api.keywords import Keywords
from patchlab.api.lab import Lab
from patchlab.api.recovery import recovered_labs
from patchlab.context import Context
from patchlab.errors import PatchlabError, name_some
from patchlab.labs.lab import Lab as StoredLab
from patchlab.planning.delegation import is_delegated, require_delegated, require_no_extra_rights
from patchlab.planning.plan import sources_of
from patchlab.planning.request import defaults_for
from patchlab.workspace.git_urls import is_url


class DelegatedClient(Patchlab):
    """It takes sources and labs only from some folders, and neither makes nor opens a lab that has extra rights."""

    def __init__(self, folders: Sequence[Path], on_event: Callable[[events.Event], None] | None = None) -> None:
        """The folders have no links in their paths. Relative paths begin in the first."""
        super().__init__(cwd=folders[0], on_event=on_event)
        self._folders = tuple(folders)

    def source(self, text: str) -> Path:
        """The folder that a caller means. The error is the same whether or not a path outside exists."""
        context = self._context()
        if "\0" in text or (is_url(text) and not os.path.lexists(context.path(text))):
            raise PatchlabError("outside_folders", "A source must be a folder, not a URL.", "Name a folder.")
        require_delegated(context, [path := Path(os.path.realpath(context.path(text)))])
        return path

    def lab(self, reference: str | None = None) -> Lab:
        """Labs of other folders are as if they did not exist."""
        with self._call() as context:
            labs = [lab for lab in recovered_labs(context) if _is_inside(lab)]
            found = [lab for lab in labs if reference in (lab.id, lab.name)]
            found = found or [lab for lab in labs if reference and lab.id.startswith(reference)]
            if not reference or not found:
                raise PatchlabError("unknown_lab", f"There is no lab '{reference}' here.", "List the labs.")
            if len(found) > 1:
                message = f"'{reference}' could be any of {name_some([lab.id for lab in found])}."
                raise PatchlabError("ambiguous_lab", message, "Give more of the id.")
            _require_ordinary(found[0])
            return Lab(self, found[0].id)

    def refusals(self) -> dict[str, PatchlabError | None]:
        """For each lab of the folders, by id: why it cannot be opened, if so."""
        found: dict[str, PatchlabError | None] = {}
        with self._call() as context:
            for lab in filter(_is_inside, recovered_labs(context)):
                try:
                    _require_ordinary(lab)
                    found[lab.id] = None
                except PatchlabError as error:
                    found[lab.id] = error
        return found

    def _context(self, given: Keywords | None = None) -> Context:
        context = super()._context(given)
        # The caller may have written the project's files itself.
        environment = {**context.environment, "PATCHLAB_ALLOW_UNTRUSTED_MANIFESTS": "0"}
        return replace(context, environment=environment, delegated_folders=self._folders)


def _is_inside(lab: StoredLab) -> bool:
    paths = [Path(one.root, mount.prefix) for one in lab.top_level for mount in one.mounts]
    return bool(paths) and all(is_delegated(lab.context, path) for path in paths)


def _require_ordinary(lab: StoredLab) -> None:
    options, context = lab.options, lab.context
    has_hosts = options.allowed_hosts or options.private_hosts or options.host_ports
    sources = sources_of(context, lab.record) if has_hosts else []
    levels = defaults_for(context.configuration, sources, options.pull_request) if sources else []
    require_no_extra_rights(options, [one for one, _ in levels])
