"""Consent for a pull request. Its code is a stranger's, so trust in the project does not cover it."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from patchlab.context import Context
from patchlab.detection.needs import detect
from patchlab.planning.project_files import ProjectFiles
from patchlab.planning.ref_settings import RefSettings
from patchlab.tools.trust import TrustRequest
from patchlab.workspace.sources import Source, by_repository
from patchlab.workspace.store import Store


@dataclass(frozen=True)
class PullRequest:
    number: int
    root: Path
    commit: str | None  # None once its lab has moved to a branch.

    def own_request(self, request: TrustRequest) -> TrustRequest:
        """The same request, for this version of this pull request alone."""
        digest = hashlib.sha256(f"{request.digest} {self.number} {self.commit}".encode()).hexdigest()
        flag = f"--pr {self.number}" if self.commit and request.folder.is_relative_to(self.root) else None
        return replace(request, digest=digest, version=f"pull request {self.number}", flag=flag)

    def install_request(self, context: Context, sources: Sequence[Source], files: ProjectFiles) -> TrustRequest | None:
        """None if there is nothing to install."""
        steps = [*self._install_steps(context, sources, files)]
        steps += [f"runs: {command}" for recipe in files.recipes.values() for command in recipe.commands]
        heading = "  Its dependencies, whose install scripts have the open network (--no-install goes without)"
        summary = [heading, *(f"    {step}" for step in steps)]
        return self.own_request(TrustRequest(context, self.root, "install", summary, False)) if steps else None

    def _install_steps(self, context: Context, sources: Sequence[Source], files: ProjectFiles) -> Iterator[str]:
        with TemporaryDirectory(dir=context.state_subfolder("cache"), prefix="settings-draft-") as scratch:
            store = Store(replace(context, emit=lambda _event: None), Path(scratch)).create()
            for host, mounts in by_repository(sources):
                store.borrow_from(host)
                if commit := (self.commit if host.root == self.root else None) or host.head():
                    needs = detect(store, store.tree_of(commit), [one.prefix for one in mounts], files.ignored)
                    for project in needs.projects:
                        yield f"installs with {project.finding.manager} in {host.root / project.folder.at}"


def pull_request_of(number: int, sources: Sequence[Source], settings: RefSettings) -> PullRequest:
    for host, _ in by_repository(sources):
        if (ref := settings.refs.get(host.root)) and not ref.startswith("refs/"):
            return PullRequest(number, host.root, ref)
    return PullRequest(number, sources[0].host.root, None)
