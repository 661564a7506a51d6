"""Reading a git remote's branches, and pushing one. No push is ever forced."""

from dataclasses import dataclass
from typing import Self

from patchlab.errors import PatchlabError
from patchlab.forges.forge import Project, project_of, without_credentials
from patchlab.workspace.fetching import FETCH, run_remote
from patchlab.workspace.git import GitError, lines
from patchlab.workspace.host import Host

_HEADS = "refs/heads/"


@dataclass(frozen=True)
class Remote:
    host: Host
    name: str
    address: str  # Without any password.
    project: Project | None
    branches: dict[str, str]  # As they are now: name to commit.
    default: str | None
    _place: str  # What git is given: the name, or one address if the remote has several.

    @classmethod
    def read(cls, host: Host, name: str, *, push: bool) -> Self:
        fetched = host.git.text("remote", "get-url", "--", name)
        addresses = host.git.text("remote", "get-url", "--push", "--all", "--", name).split("\n") if push else [fetched]
        place = name if addresses == [fetched] else addresses[0]
        listed = _reach(host, name, "ls-remote", "--symref", "--", place, "HEAD", f"{_HEADS}*")
        rows = [row.partition("\t")[::2] for row in listed.split("\n")]
        branches = {ref.removeprefix(_HEADS): oid for oid, ref in rows if ref.startswith(_HEADS) and " " not in oid}
        named = [oid.removeprefix(f"ref: {_HEADS}") for oid, ref in rows if ref == "HEAD"]
        default = next((one for one in (*named, "main", "master") if one in branches), None)
        project = project_of(host, name, push=push)
        return cls(host, name, without_credentials(addresses[0]), project, branches, default, place)

    def fetch(self, branch: str) -> str:
        """The branch's commit. Only objects are written."""
        commit = self.branches[branch]
        if not self.host.resolve(f"{commit}^{{commit}}"):
            only = ("--no-tags", "--no-prune", "--refmap=", "--no-write-commit-graph")
            _reach(self.host, self.name, *FETCH, *only, "--", self._place, _HEADS + branch)
            if not self.host.resolve(f"{commit}^{{commit}}"):
                raise PatchlabError("remote", f"{branch} changed on {self.name} while it was fetched.", "Try again.")
        return commit

    def lacks(self, commit: str) -> list[str]:
        """The commit and those of its ancestors that are on none of the remote's branches, oldest first."""
        revisions = lines([commit, *(f"^{one}" for one in self.branches.values())])
        walk = ("rev-list", "--ignore-missing", "--topo-order", "--reverse", "--stdin")
        return self.host.git.text(*walk, stdin=revisions).split()

    def push(self, commit: str, branch: str) -> None:
        if self.branches.get(branch) != commit:
            # Git LFS uploads from a hook, and hooks are off.
            if "filter.lfs.clean" in self.host.configuration and any(self.host.common_folder.glob("lfs/objects/*")):
                _reach(self.host, self.name, "lfs", "push", self.name, commit)
            alone = ("--quiet", "--no-verify", "--no-follow-tags", "--recurse-submodules=no")
            _reach(self.host, self.name, "push", *alone, "--", self._place, f"{commit}:{_HEADS}{branch}")
        # Git leaves this out in a clone of one branch. It is how `destroy` knows that the work is safe.
        self.host.git.call("update-ref", f"refs/remotes/{self.name}/{branch}", commit)


def _reach(host: Host, name: str, *arguments: str) -> str:
    try:
        return run_remote(host.context, host.git.using(f"remote.{name}.mirror=false"), *arguments)
    except GitError as error:
        if error.code != "git":
            raise
        message = f"git {arguments[0]} failed for the remote {name} of {host.root}: {error.reason}"
        hint = "Check that git can push there. To push to a fork, add it as a remote and name it with --remote."
        raise PatchlabError("remote", message, hint) from error
