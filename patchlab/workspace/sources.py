"""Sources: which folders of which repositories go in, and where they appear."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from patchlab.context import Context
from patchlab.errors import PatchlabError
from patchlab.records.lab import Mount
from patchlab.workspace.host import Host, find_host
from patchlab.workspace.monorepos import enclosing_workspace
from patchlab.workspace.paths import below


@dataclass(frozen=True)
class Source:
    host: Host
    mount: Mount

    @property
    def path(self) -> Path:
        return self.host.root / self.mount.prefix


def resolve_sources(
    context: Context, wanted: Sequence[tuple[Path, str | None]], existing: Sequence[Source] = ()
) -> list[Source]:
    """Check folders and their mount names against each other, and against a lab's present sources."""
    located = [(_locate(context, path), name) for path, name in wanted]
    roots = {source.host.root for source in existing} | {host.root for (host, _), _ in located}
    unnamed = [str(host.root / prefix) for (host, prefix), name in located if name is None]
    if len(roots) > 1 and unnamed:
        raise _invalid(
            f"The sources span several repositories, and these have no mount name: {', '.join(unnamed)}.",
            "Give one --mount NAME per source, in the same order.",
        )
    added = [
        Source(host, Mount(prefix, prefix if name is None else _mount_name(name))) for (host, prefix), name in located
    ]
    for first, second in itertools.combinations([*existing, *added], 2):
        _check_pair(first, second)
    for source in added:
        if file := enclosing_workspace(source.host.root, source.mount.prefix):
            context.warn(
                "workspace_root_needed",
                f"{source.path} is a member of the workspace in {file}, whose lock file and other members it may need. "
                f"Give the workspace's root as the source: {file.parent}",
            )
    return [*existing, *added]


def by_repository(sources: Sequence[Source]) -> list[tuple[Host, list[Mount]]]:
    hosts = {source.host.root: source.host for source in sources}
    return [(host, [one.mount for one in sources if one.host.root == root]) for root, host in hosts.items()]


def _locate(context: Context, path: Path) -> tuple[Host, str]:
    folder = (context.working_folder / path).resolve()
    if not folder.is_dir():
        problem = "is not a folder" if folder.exists() else "does not exist"
        raise _invalid(f"The source {path} {problem}.", "Name a folder of a git repository.")
    host = find_host(context, folder)
    if host is None:
        raise _invalid(
            f"The source {folder} is not in the working tree of a git repository.", "Run `git init` there first."
        )
    return host, "/".join(folder.relative_to(host.root).parts)


def _mount_name(name: str) -> str:
    parts = [part for part in name.split("/") if part not in ("", ".")]
    reserved = any(part.lower().rstrip(". ") in ("", ".git", "git~1") for part in parts)
    if not name or name.startswith("/") or reserved or not name.isprintable():
        raise _invalid(
            f"'{name}' cannot be a mount name.",
            'Use a relative path without `..` or `.git`. In .patchlab.json, write {"path": ..., "mount": ...}.',
        )
    return "/".join(parts)


def _check_pair(first: Source, second: Source) -> None:
    both = f"{first.path} and {second.path}"
    if first.host.root == second.host.root:
        one, other = first.mount.prefix.lower(), second.mount.prefix.lower()
        if one == other:
            raise _invalid(f"The sources {both} are the same, or differ only in case.", "Give one of them.")
        if not one or not other:
            raise _invalid(
                f"The sources {both} overlap: a repository's root must be its only source.", "Give one of them."
            )
        if _nested(one, other):
            raise _invalid(f"The sources {both} overlap: one is nested in the other.", "Give the outer one.")
    elif first.host.common_folder == second.host.common_folder:
        raise _invalid(
            f"The sources {both} are worktrees of one repository, and would share one branch.", "Create a lab for each."
        )
    if first.mount.at.lower() == second.mount.at.lower():
        raise _invalid(
            f"The sources {both} collide: both have the mount name '{first.mount.at or '.'}'.",
            "Give each its own --mount.",
        )
    if _nested(first.mount.at.lower(), second.mount.at.lower()):
        raise _invalid(
            f"The mounts of {both} overlap: '{first.mount.at or '.'}' and '{second.mount.at or '.'}'.",
            "Choose mount names of which neither lies inside the other; '.' must be the only one.",
        )


def _nested(one: str, other: str) -> bool:
    return below(one, other) is not None or below(other, one) is not None


def _invalid(message: str, hint: str) -> PatchlabError:
    return PatchlabError("invalid_source", message, hint)
