"""Which remote and branch a repository's work goes to, and which branch it is proposed for."""

from dataclasses import dataclass

from patchlab.errors import PatchlabError, UsageError, name_some
from patchlab.forges.forge import default_remote, project_of, remote_names
from patchlab.forges.pull_requests import Proposal
from patchlab.forges.remotes import Remote
from patchlab.labs.base_branch import short
from patchlab.labs.publish.work import Work
from patchlab.records.lab import Publication


@dataclass(frozen=True)
class Destination:
    remote: Remote
    branch: str
    base_remote: Remote  # Another one, if `remote` is a fork.
    base: str
    previous: Publication | None  # Only if it went to the same remote and branch.

    @property
    def proposal(self) -> Proposal | None:
        source, target = self.remote.project, self.base_remote.project
        return Proposal(source, self.branch, target, self.base) if source and target else None


def find_destination(work: Work, branch: str, remote_name: str | None, previous: Publication | None) -> Destination:
    host, settings = work.host, work.host.configuration
    if branch.startswith("refs/") or host.git.attempt("check-ref-format", "--branch", branch) != branch:
        raise UsageError(f"'{branch}' cannot be the name of a branch.", "Choose another --branch.")
    names = remote_names(host)
    if remote_name is not None and remote_name not in names:
        hint = f"It has {name_some(names) or 'none'}. `git remote add NAME URL` adds one."
        raise PatchlabError("no_remote", f"{host.root} has no remote '{remote_name}'.", hint)
    tracked, own_name = _tracked(work, names)
    pushing = (settings.get(f"branch.{own_name}.pushremote"), settings.get("remote.pushdefault"))
    # A branch that follows `upstream` is still pushed to the user's fork.
    followed = None if tracked == "upstream" else tracked
    chosen = default_remote(host, remote_name, previous.remote if previous else None, *pushing, followed)
    remote = Remote.read(host, chosen, push=True)
    if previous and (previous.remote, previous.branch) != (chosen, branch):
        previous = None
    base_remote = _base_remote(remote, [name for name in ("upstream", tracked) if name and name in names])

    # Once the user has switched to the published branch, the lab belongs to that.
    wanted = [own_name, settings.get(f"branch.{own_name}.merge", "").removeprefix("refs/heads/")]
    if own_name is None:
        wanted = [name for name, commit in base_remote.branches.items() if commit == work.start]
        wanted.sort(key=lambda name: name != base_remote.default)
    candidates = [name for name in wanted if name and not (previous and name == branch)]
    base = next((name for name in candidates if name in base_remote.branches), base_remote.default)
    if base is None:
        message = f"The remote {base_remote.name} of {host.root} has no branch to propose the work for."
        raise PatchlabError("no_base", message, "Push your own branch there first.")
    if branch in (base, remote.default, base_remote.default) or (branch == own_name and not previous):
        message = f"'{branch}' is the base or default branch of {host.root}, and `publish` never pushes to those."
        raise PatchlabError("base_branch", message, "Choose another --branch, or use `apply` and `git push`.")
    if base not in wanted and not previous:
        start = short(work.ref if own_name else work.start)
        host.context.warn("base_changed", f"{start} is not a branch of {base_remote.name}, so the base is {base}.")
    return Destination(remote, branch, base_remote, base, previous)


def _tracked(work: Work, remotes: list[str]) -> tuple[str | None, str | None]:
    """The remote that the lab's branch follows, and that branch's name."""
    ref = work.ref or ""
    if ref.startswith("refs/heads/"):
        return work.host.configuration.get(f"branch.{short(ref)}.remote"), short(ref)
    prefixes = {name: f"refs/remotes/{name}/" for name in remotes}
    return next(((name, ref.removeprefix(at)) for name, at in prefixes.items() if ref.startswith(at)), (None, None))


def _base_remote(remote: Remote, names: list[str]) -> Remote:
    for name in names:
        project = project_of(remote.host, name)
        if project and remote.project and project.server == remote.project.server:
            return remote if project == remote.project else Remote.read(remote.host, name, push=False)
    return remote
