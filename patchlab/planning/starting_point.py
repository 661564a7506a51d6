"""Where a new lab starts, if not in the working tree: at a ref, in the clone of a URL, or at a pull request."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from patchlab.context import Context
from patchlab.errors import PatchlabError
from patchlab.planning.ref_settings import RefSettings, copy_settings, project_file_at, settings_in
from patchlab.planning.request import SessionRequest, Start, StartingPoint
from patchlab.settings.project import ProjectFile, load_project
from patchlab.workspace import clones
from patchlab.workspace.fetching import fetch_pull_request
from patchlab.workspace.host import Host
from patchlab.workspace.sources import Source, by_repository, resolve_sources
from patchlab.workspace.store import FOLDER, Store


def locate_start(context: Context, request: SessionRequest, point: StartingPoint) -> SessionRequest:
    """Clone and fetch what is needed. The request gains each repository's commit, and the settings in it."""
    cloned = {host.root: url for url in point.urls for host in [clones.update_clone(context, url)]}
    with tempfile.TemporaryDirectory(dir=context.state_subfolder("cache"), prefix="settings-draft-") as scratch:
        store = Store(context, Path(scratch)).create()
        sources = resolve_sources(context, request.sources or [(Path(), None)])
        first, starts, files = sources[0].host, dict[Path, Start | None](), dict[Path, ProjectFile | None]()
        if point.pull_request:
            remote, commit = fetch_pull_request(first, point.pull_request)
            starts[first.root] = Start(commit, commit, f"pull request {point.pull_request} of {remote}")
            request = replace(request, options={**request.options, "pull_request": point.pull_request})

        def start_of(host: Host) -> Start | None:
            if host.root not in starts:
                starts[host.root] = _in_clone(host, point.ref) if host.root in cloned else _named(host, point.ref)
            return starts[host.root]

        def read(host: Host, prefix: str) -> ProjectFile | None:
            if not (start := start_of(host)):
                return load_project(host.root / prefix)
            store.borrow_from(host)
            return files.setdefault(host.root / prefix, project_file_at(store, start.commit, host.root, prefix))

        if not request.sources:
            projects = (read(first, prefix) for prefix in (sources[0].mount.prefix, ""))
            if project := next((one for one in projects if one and one.sources), None):
                sources = resolve_sources(context, project.sources)
        _check_found(point, sources, {one.host.root for one in sources if start_of(one.host)}, first)

        copies = {}
        for host, mounts in by_repository(sources):
            if start := start_of(host):
                prefixes = list(dict.fromkeys(["", *(mount.prefix for mount in mounts)]))
                for prefix in prefixes:
                    read(host, prefix)
                _check_folders(store, host, start, prefixes[1:])
                copies[host.root] = copy_settings(store, settings_in(store, start.commit, prefixes))
                context.info("starting_point", f"Starting from {start.name} in {host.root} ({start.commit:.12}).")
            elif point.ref:
                context.warn("ref_missing", f"{host.root} has no '{point.ref}', so its working tree goes in.")
    for root, url in cloned.items():
        context.info("clone_used", f"The lab's branch, and `apply`, go to the clone of {url.address} in {root}.")
    chosen = {root: start for root, start in starts.items() if start and root in copies}
    return replace(request, starts=chosen, projects=RefSettings(files, copies, {at: s.ref for at, s in chosen.items()}))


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


def _check_found(point: StartingPoint, sources: Sequence[Source], found: set[Path], first: Host) -> None:
    if point.ref and not found:
        roots = ", ".join(str(host.root) for host, _ in by_repository(sources))
        raise PatchlabError(
            "unknown_ref",
            f"There is no branch, tag or commit '{point.ref}' in {roots}.",
            "Check the name, or fetch it first. If several remotes have it, name one, as in origin/NAME.",
        )
    if point.pull_request and first.root not in found:
        raise PatchlabError(
            "invalid_source",
            f"The .patchlab.json of pull request {point.pull_request} names no source in {first.root}.",
            "Name the sources yourself.",
        )


def _check_folders(store: Store, host: Host, start: Start, prefixes: Sequence[str]) -> None:
    found = store.lookup(start.commit, prefixes)
    if missing := [prefix for prefix in prefixes if prefix not in found or found[prefix].mode != FOLDER]:
        raise PatchlabError(
            "invalid_source",
            f"In {host.root}, {start.name} has no folder {missing[0]}.",
            "Give the repository's root as the source.",
        )
