"""Questions about a host's commit graph, through GitPython. Importing that takes 0.1 s, so no warm start asks any."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from patchlab.workspace.host import Host

if TYPE_CHECKING:
    from git import Repo


@contextmanager
def repository_of(host: Host) -> Iterator["Repo"]:
    import git

    with git.Repo(host.root, expand_vars=False) as repository:
        # GitPython starts from this process's variables, which in a git hook point at some other repository.
        folders = {
            "GIT_DIR": host.git_path("HEAD").parent,
            "GIT_COMMON_DIR": host.common_folder,
            "GIT_OBJECT_DIRECTORY": host.common_folder / "objects",
        }
        repository.git.update_environment(**{**host.git.environment, **{n: str(path) for n, path in folders.items()}})
        yield repository


def common_ancestor(host: Host, one: str, other: str) -> str | None:
    """None if they share no commit, or if either is unknown."""
    from git import GitCommandError

    with repository_of(host) as repository, suppress(GitCommandError):
        return next((commit.hexsha for commit in repository.merge_base(one, other)), None)
    return None


def is_ancestor(host: Host, older: str, newer: str) -> bool:
    commit = host.resolve(f"{older}^{{commit}}")
    return bool(commit) and (commit == newer or commit == common_ancestor(host, older, newer))
