"""Which commits a branch or a pull request is judged between, and whose settings count."""

import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from patchlab.context import Context
from patchlab.errors import PatchlabError
from patchlab.forges.forge import project_of
from patchlab.forges.programs import find_forge
from patchlab.forges.pull_requests import target_of
from patchlab.planning.plan import find_sources
from patchlab.planning.ref_settings import RefSettings, copy_settings, project_file_at, settings_in
from patchlab.planning.request import SessionRequest, Start, StartingPoint
from patchlab.planning.starting_point import find_start
from patchlab.settings.project import FILE_NAME
from patchlab.verify.options import Branch
from patchlab.workspace import clones
from patchlab.workspace.ancestry import common_ancestor
from patchlab.workspace.fetching import fetch_first, fetch_pull_request
from patchlab.workspace.host import Host
from patchlab.workspace.paths import join
from patchlab.workspace.store import Store

_TEST_MERGES = ("refs/pull/{}/merge", "refs/merge-requests/{}/merge")
_DEFAULT_BRANCH = "the remote's default branch"
_DEEPEN = "Run `git fetch --unshallow`, or in GitHub Actions give actions/checkout `fetch-depth: 0`."


def locate_branch(context: Context, request: SessionRequest, point: StartingPoint, base_name: str | None) -> Branch:
    """This may clone and fetch. Without a `base_name` it is a pull request, which has a target of its own."""
    cloned = bool([clones.update_clone(context, url) for url in point.urls])
    host = find_sources(context, request)[0][0].host
    if number := point.pull_request:
        remote, commit = fetch_pull_request(host, number)
        head = Start(commit, commit, f"pull request {number}")
        base = _target(host, remote, number, commit, base_name)
    else:
        head = _named(host, point.ref, cloned=cloned) if point.ref or cloned else _checked_out(host)
        base = _named(host, base_name, cloned=cloned)
    working_tree = not (number or point.ref or cloned)
    fork, notes = _merge_base(host, base, head), []
    if number and base.name == _DEFAULT_BRANCH:
        notes.append("The forge did not say which branch the pull request is for. If it is another, give --base.")
    # What the work has taken over from the base is not its own: in a merge that is not yet committed, or from the
    # upstream of a base that is out of date.
    merging = host.resolve("MERGE_HEAD") if working_tree else None
    tips, upstream = [head.commit, *filter(None, [merging])], _upstream(host, base)
    fork = _later_fork(host, fork, base.commit, tips[1:]) or fork
    if upstream and (later := _later_fork(host, fork, upstream, tips)) and later != head.commit:
        fork = later
        notes.append(
            f"{base.name} is behind {upstream}, whose commits are not counted as the branch's. "
            f"--base {base.commit:.12} counts them."
        )
    earlier = _before_merging(host, base.commit, head.commit) if fork == head.commit else None
    if earlier and number:
        fork = _merge_base(host, replace(base, commit=earlier), head)
    return Branch(
        name=head.name,
        commit=head.commit,
        base_name=base.name,
        base_ref=base.ref,
        base_commit=base.commit,
        merge_base=fork,
        working_tree=working_tree,
        notes=tuple(notes),
    )


def with_base_settings(context: Context, request: SessionRequest, branch: Branch) -> SessionRequest:
    """What is judged must not set up its own judging, so the settings, manifests and recipe are the base's."""
    (source,), _ = find_sources(context, request)
    host, prefixes = source.host, [*dict.fromkeys(["", source.mount.prefix])]
    with tempfile.TemporaryDirectory(dir=context.state_subfolder("cache"), prefix="settings-draft-") as scratch:
        store = Store(context, Path(scratch)).create()
        store.borrow_from(host)
        files = {
            host.root / prefix: file
            for prefix in prefixes
            if (file := project_file_at(store, branch.base_commit, host.root, prefix)) or _is_tracked(host, prefix)
        }
        copy = copy_settings(store, settings_in(store, branch.base_commit, prefixes))
    return replace(request, projects=RefSettings(files, {host.root: copy}, {host.root: branch.base_ref}, of_base=True))


def nothing_added(host: Host, branch: Branch) -> PatchlabError:
    earlier = _before_merging(host, branch.base_commit, branch.commit)
    hint = "Give --base the branch that the work is for, or an earlier commit such as HEAD~1. --from names the work."
    return PatchlabError(
        "nothing_to_verify",
        f"There is no change between {branch.name} and its merge base with {branch.base_name}.",
        f"It has been merged. --base {earlier:.12} is the commit before that." if earlier else hint,
    )


def _is_tracked(host: Host, prefix: str) -> bool:
    """A .patchlab.json that git does not track is the user's own, and no branch's."""
    return bool(host.git.text("ls-files", "--", f":(literal,icase){join(prefix, FILE_NAME)}"))


def _checked_out(host: Host) -> Start:
    if not (commit := host.head()):
        raise PatchlabError("no_history", f"{host.root} has no commit checked out.", "Commit first, or use --patch.")
    ref = host.head_ref()
    return Start(ref, commit, ref.removeprefix("refs/heads/"))


def _named(host: Host, name: str | None, *, cloned: bool) -> Start:
    if found := find_start(host, name, cloned=cloned):
        return found
    hint = "Check the name, or fetch it first. If several remotes have it, name one, as in origin/NAME."
    raise PatchlabError(
        "unknown_ref",
        f"There is no branch, tag or commit '{name or 'HEAD'}' in {host.root}.",
        f"This is a shallow clone, which may lack it. {_DEEPEN}" if _cut_off(host) else hint,
    )


def _target(host: Host, remote: str, number: int, head: str, name: str | None) -> Start:
    """It is fetched, since against an outdated copy the pull request would get the credit for others' work."""
    if name:
        found = fetch_first(host, [f"refs/heads/{name.removeprefix(f'{remote}/')}"])
        return Start(found, found, name) if found else _named(host, name, cloned=False)
    # A forge keeps a trial merge of each open pull request, whose first parent is on the target.
    merge = fetch_first(host, [ref.format(number) for ref in _TEST_MERGES])
    if merge and host.resolve(f"{merge}^2") == head and (found := host.resolve(f"{merge}^1")):
        return Start(found, found, "its target branch")
    # It has none if it conflicts or is closed.
    if (name := _ask_forge(host, remote, number)) and (found := fetch_first(host, [f"refs/heads/{name}"])):
        return Start(found, found, name)
    if found := fetch_first(host, ["HEAD"]):
        return Start(found, found, _DEFAULT_BRANCH)
    raise PatchlabError("unknown_ref", f"The target of pull request {number} is not known.", "Name it with --base.")


def _ask_forge(host: Host, remote: str, number: int) -> str | None:
    with suppress(PatchlabError):
        if (project := project_of(host, remote)) and (forge := find_forge(host.context, project)) and forge.installed:
            return target_of(forge, number)
    return None


def _merge_base(host: Host, base: Start, head: Start) -> str:
    found, cut_off = common_ancestor(host, base.commit, head.commit), _cut_off(host)
    if found and cut_off and found not in (base.commit, head.commit):
        # A later common commit may lie behind the place where the history ends.
        since = host.git.text("rev-list", base.commit, head.commit, "--not", found, "--").split()
        found = found if cut_off.isdisjoint(since) else None
    if found:
        return found
    if cut_off:
        message = f"{host.root} is a shallow clone, with too little history to show where {head.name} left {base.name}."
        raise PatchlabError("shallow_clone", message, _DEEPEN)
    raise PatchlabError(
        "no_merge_base",
        f"There is no commit that both {head.name} and {base.name} have.",
        "Give --base the branch that the work started from.",
    )


def _cut_off(host: Host) -> set[str]:
    """The commits whose parents a shallow clone lacks."""
    path = host.common_folder / "shallow"
    return set(path.read_text().split()) if path.exists() else set()


def _before_merging(host: Host, base: str, head: str) -> str | None:
    """The base as it was before a merge commit brought the head in."""
    later = host.git.text("rev-list", "--first-parent", "--ancestry-path", f"{head}..{base}", "--").split()
    parent = host.resolve(f"{later[-1]}^1") if later else None
    return parent if parent and common_ancestor(host, parent, head) != head else None


def _upstream(host: Host, base: Start) -> str | None:
    """The remote's branch of the same name. One that a stacked branch tracks under another name is not its copy."""
    if not base.ref.startswith("refs/heads/"):
        return None
    found = host.git.text("for-each-ref", "--format=%(upstream:remoteref) %(upstream:short)", base.ref).split()
    return found[1] if found[1:] and found[0] == base.ref else None


def _later_fork(host: Host, fork: str, base: str, tips: list[str]) -> str | None:
    """The latest merge base of `base` with one of the tips, if it comes after `fork`."""
    latest = fork
    for tip in tips:
        if (found := common_ancestor(host, base, tip)) and common_ancestor(host, found, latest) == latest:
            latest = found
    return latest if latest != fork else None
