"""Where a new lab starts, if not in the working tree: at a ref, in the clone of a URL, or at a pull request."""

import tempfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from patchlab.context import Context
from patchlab.errors import PatchlabError, name_some
from patchlab.planning.plan import find_sources
from patchlab.planning.ref_settings import RefSettings, copy_settings, project_file_at, settings_in
from patchlab.planning.request import SessionRequest, Start, StartingPoint
from patchlab.settings.project import ProjectFile
from patchlab.workspace import clones
from patchlab.workspace.fetching import fetch_pull_request
from patchlab.workspace.host import Host, find_host
from patchlab.workspace.sources import Source, by_repository
from patchlab.workspace.store import FOLDER, Store


def locate_start(context: Context, request: SessionRequest, point: StartingPoint) -> SessionRequest:
    """Clone and fetch what is needed. The request gains each repository's commit, and the settings in it."""
    cloned = {clones.update_clone(context, url).root: url for url in point.urls}
    with tempfile.TemporaryDirectory(dir=context.state_subfolder("cache"), prefix="settings-draft-") as scratch:
        reader = _Reader(Store(context, Path(scratch)).create(), point.ref, cloned.keys())
        here = None if request.sources else find_host(context, context.working_folder)
        first = here or find_sources(context, request)[0][0].host
        if point.pull_request:
            remote, commit = fetch_pull_request(first, point.pull_request)
            reader.starts[first.root] = Start(commit, commit, f"pull request {point.pull_request} of {remote}")
            request = replace(request, options={**request.options, "pull_request": point.pull_request})
        if here:  # Its .patchlab.json may name the sources.
            reader.read_projects(here, ["", "/".join(context.working_folder.resolve().relative_to(here.root).parts)])
        sources, _ = find_sources(context, replace(request, projects=RefSettings(reader.files)))
        starts = {host.root: start for host, _ in by_repository(sources) if (start := reader.start_of(host))}
        if point.ref and not starts:
            raise _unknown_ref(point.ref, sources)
        if point.pull_request and here:
            _check_named_sources(context, here, sources)

        copies = {}
        for host, mounts in by_repository(sources):
            if start := starts.get(host.root):
                copies[host.root] = reader.copy_settings(host, start, [mount.prefix for mount in mounts])
                context.info("starting_point", f"Starting from {start.name} in {host.root} ({start.commit:.12}).")
            elif point.ref:
                context.warn("ref_missing", f"{host.root} has no '{point.ref}', so its working tree goes in.")
    for root, url in cloned.items():
        context.info("clone_used", f"The lab's branch, and `apply`, go to the clone of {url.address} in {root}.")
    refs = {root: start.ref for root, start in starts.items()}
    return replace(request, starts=starts, projects=RefSettings(reader.files, copies, refs))


@dataclass(frozen=True)
class _Reader:
    """Resolves the ref once in each repository, and reads the settings there."""

    store: Store
    ref: str | None
    cloned: Collection[Path]
    starts: dict[Path, Start | None] = field(default_factory=dict)
    files: dict[Path, ProjectFile | None] = field(default_factory=dict)

    def start_of(self, host: Host) -> Start | None:
        if host.root not in self.starts:
            self.starts[host.root] = find_start(host, self.ref, cloned=host.root in self.cloned)
        return self.starts[host.root]

    def read_projects(self, host: Host, prefixes: Sequence[str]) -> None:
        if start := self.start_of(host):
            self.store.borrow_from(host)
            for prefix in dict.fromkeys(prefixes):
                self.files[host.root / prefix] = project_file_at(self.store, start.commit, host.root, prefix)

    def copy_settings(self, host: Host, start: Start, prefixes: Sequence[str]) -> Path:
        self.read_projects(host, ["", *prefixes])
        _check_folders(self.store, host, start, [*filter(None, prefixes)])
        return copy_settings(self.store, settings_in(self.store, start.commit, ["", *prefixes]))


def find_start(host: Host, name: str | None, *, cloned: bool) -> Start | None:
    """`cloned` says that the host is the clone of a URL."""
    return _in_clone(host, name) if cloned else _named(host, name)


def _named(host: Host, name: str | None) -> Start | None:
    """A branch comes before a tag of the same name, and a branch that only one remote has needs no prefix."""
    if name is None:
        return None
    local = f"refs/heads/{name}"
    if host.git.attempt("show-ref", "--verify", local):
        return _at(host, local, name)
    if found := host.git.attempt("rev-parse", "--quiet", "--verify", "--end-of-options", name):
        full = host.git.attempt("rev-parse", "--quiet", "--verify", "--symbolic-full-name", "--end-of-options", name)
        return _at(host, full if full and full.startswith(("refs/heads/", "refs/remotes/")) else found, name)
    remotes = [f"refs/remotes/{remote}/{name}" for remote in host.git.text("remote").splitlines()]
    having = [ref for ref in remotes if host.git.attempt("show-ref", "--verify", ref)]
    return _at(host, having[0], having[0].removeprefix("refs/remotes/")) if len(having) == 1 else None


def _in_clone(host: Host, name: str | None) -> Start | None:
    """A URL means what the remote has, whatever has been done in its clone."""
    ref = clones.default_ref(host) if name in (None, "HEAD") else f"{clones.REMOTE_BRANCHES}{name}"
    if not host.git.attempt("show-ref", "--verify", ref):
        return _named(host, name or "HEAD")
    ref = clones.as_local(host, ref)
    return _named(host, ref.removeprefix("refs/heads/").removeprefix("refs/remotes/"))


def _at(host: Host, ref: str, name: str) -> Start | None:
    commit = None if ref.startswith("^") else host.resolve(f"{ref}^{{commit}}")
    return Start(ref if ref.startswith("refs/") else commit, commit, name) if commit else None


def _unknown_ref(ref: str, sources: Sequence[Source]) -> PatchlabError:
    roots = ", ".join(str(host.root) for host, _ in by_repository(sources))
    return PatchlabError(
        "unknown_ref",
        f"There is no branch, tag or commit '{ref}' in {roots}.",
        "Check the name, or fetch it first. If several remotes have it, name one, as in origin/NAME.",
    )


def _check_named_sources(context: Context, host: Host, sources: Sequence[Source]) -> None:
    """A pull request must not help itself to other repositories of the user's."""
    if (roots := {one.host.root for one in sources}) == {host.root}:
        return
    usual = {one.host.root for one in find_sources(context, SessionRequest())[0]}
    if host.root not in roots or not roots <= usual | {host.root}:
        raise PatchlabError(
            "invalid_source",
            f"The pull request's .patchlab.json changes the repositories to {name_some([*map(str, roots)])}.",
            "Name the sources yourself, as in `patchlab create . --pr N`.",
        )


def _check_folders(store: Store, host: Host, start: Start, prefixes: Sequence[str]) -> None:
    found = store.lookup(start.commit, prefixes)
    if missing := [prefix for prefix in prefixes if prefix not in found or found[prefix].mode != FOLDER]:
        raise PatchlabError(
            "invalid_source",
            f"In {host.root}, {start.name} has no folder {missing[0]}.",
            "Give the repository's root as the source.",
        )
