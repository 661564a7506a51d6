"""A repository of the user's."""

import functools
from dataclasses import dataclass
from pathlib import Path

from patchlab.context import Context
from patchlab.errors import PatchlabError
from patchlab.workspace.git import Git, GitError


@dataclass(frozen=True)
class Host:
    context: Context
    root: Path
    git: Git
    common_folder: Path  # The `.git` that all its worktrees share.
    hashing: str  # sha1 or sha256
    ref: str = "HEAD"  # Or a branch or commit that is to be read in its place.

    @functools.cached_property
    def configuration(self) -> dict[str, str]:
        entries = (entry.partition("\n") for entry in self.git.fields("config", "--list", "-z"))
        return {name: value if separator else "true" for name, separator, value in entries}

    def enabled(self, setting: str, default: bool) -> bool:
        value = self.configuration.get(setting)
        return default if value is None else value.lower() not in ("false", "no", "off", "0", "")

    def head(self) -> str | None:
        return self.resolve(self.ref)

    def resolve(self, ref: str) -> str | None:
        return self.git.attempt("rev-parse", "--quiet", "--verify", ref)

    def head_ref(self) -> str:
        return self.git.attempt("symbolic-ref", "--quiet", self.ref) or self.ref

    def git_path(self, name: str) -> Path:
        return self.root / self.git.text("rev-parse", "--git-path", name)


def find_host(context: Context, folder: Path) -> Host | None:
    """The repository whose working tree holds a folder."""
    if not folder.is_dir():
        return None
    done = Git.as_user(context, folder).call(
        "rev-parse", "--path-format=absolute", "--show-object-format", "--show-toplevel", "--git-common-dir"
    )
    if b"not a git repository" in done.stderr or b"must be run in a work tree" in done.stderr:
        return None
    if done.returncode:
        raise GitError("rev-parse", folder, done.stderr)
    hashing, root, common = done.stdout.decode(errors="surrogateescape").removesuffix("\n").split("\n/", 2)
    return Host(context, Path("/", root), Git.as_user(context, Path("/", root)), Path("/", common), hashing)


def open_host(context: Context, root: str) -> Host:
    host = context.hosts.get(root) or find_host(context, Path(root))
    if host is None or str(host.root) != root:
        raise PatchlabError(
            "missing_repository",
            f"The repository {root} is no longer there.",
            "If it has moved, run the command inside it, and the lab will follow.",
        )
    return context.hosts.setdefault(root, host)
