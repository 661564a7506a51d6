"""A host repository as it stands, uncommitted work and all, as trees. It changes nothing of the host's."""

from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from patchlab.records.lab import Mount, Options
from patchlab.workspace.conversion import converted_paths, to_stored
from patchlab.workspace.file_index import cached_index, files_among
from patchlab.workspace.git import joined, split
from patchlab.workspace.host import Host, find_host
from patchlab.workspace.ignores import frozen_rules
from patchlab.workspace.paths import below, join, matcher
from patchlab.workspace.secrets import find_secrets
from patchlab.workspace.store import EMPTY_TREE, EXECUTABLE, FILE, LINK, SUBMODULE, Change, Entry, Store


@dataclass(frozen=True)
class Snapshot:
    host: Host
    mounts: list[Mount]
    head: str | None
    head_tree: str
    tree: str  # HEAD's tree with the mounted folders as `git add -A` would store them, hidden paths aside.
    raw: str  # The mounted files that go in, byte for byte.
    files: int
    hidden: set[str]  # Paths that the sandbox may not change.
    secrets: set[str]
    untracked: set[str]
    unchecked: set[str]  # Marked assume-unchanged or skip-worktree: git does not show local edits to these.
    submodules: set[str]
    clones: set[str]  # Untracked repositories inside this one.
    ignore_rules: list[str]


@dataclass(frozen=True)
class _Listing:
    tracked: set[str]
    untracked: set[str]
    unchecked: set[str]  # Marked assume-unchanged or skip-worktree: git does not look at these.
    absent: set[str]  # Left out by a sparse checkout.
    submodules: set[str]
    clones: set[str]
    ignore_files: set[str]


def take_snapshot(
    store: Store, host: Host, mounts: Sequence[Mount], options: Options, also: Collection[str] = ()
) -> Snapshot:
    """`also` names paths to take in even if they are ignored or excluded."""
    prefixes = [mount.prefix for mount in mounts]
    with cached_index(store, host, prefixes) as index, ThreadPoolExecutor(1) as pool:
        survey = pool.submit(index.survey)
        head = host.head()
        head_tree = host.git.text("rev-parse", f"{head}^{{tree}}") if head else EMPTY_TREE
        listing = _list(host, prefixes)
        paths = listing.tracked | listing.untracked
        excluded = _excluded(paths | listing.submodules, listing.submodules, mounts, options)
        paths -= excluded | listing.absent
        secrets = find_secrets(host, paths, listing.untracked)
        hidden = (excluded | secrets).difference(also) | listing.absent | listing.submodules | listing.clones
        allowed = {path for path in secrets if workspace_path(path, mounts) in options.allowed_secrets}
        wanted = (paths if options.include_secrets else paths - (secrets - allowed)).union(also)

        known, changed = survey.result()
        raw = index.update(forget=known - wanted, read=(wanted - known) | (changed & wanted))
        differences = store.changes(head_tree, raw, prefixes)
        # The index may remember files whose content went into the store of another lab.
        present = store.sizes({change.new.oid for change in differences if change.new})
        if lost := [change.path for change in differences if change.new and change.new.oid not in present]:
            index.forget(lost)
            raw = index.update(forget=(), read=lost)
            differences = store.changes(head_tree, raw, prefixes)

    differences = [change for change in differences if change.path not in hidden]
    return Snapshot(
        host=host,
        mounts=list(mounts),
        head=head,
        head_tree=head_tree,
        tree=store.edit(head_tree, _as_stored(store, host, differences, listing, _pathspecs(prefixes))),
        raw=raw,
        files=len(wanted),
        hidden=hidden,
        secrets=secrets,
        untracked=listing.untracked,
        unchecked=listing.unchecked,
        submodules=listing.submodules - excluded,
        clones=listing.clones,
        ignore_rules=frozen_rules(host, mounts, listing.ignore_files),
    )


def submodules_of(snapshot: Snapshot) -> list[tuple[Host, Mount]]:
    """The checked-out submodules within a snapshot's mounts, each with a mount of its own."""
    found = []
    for path in sorted(snapshot.submodules):
        folder = snapshot.host.root / path
        host = find_host(folder) if (folder / ".git").exists() else None
        if host and host.root == folder:
            found.append((host, Mount("", workspace_path(path, snapshot.mounts))))
    return found


def workspace_path(path: str, mounts: Sequence[Mount]) -> str:
    return next(join(m.at, rest) for m in mounts if (rest := below(path, m.prefix)) is not None)


def _pathspecs(prefixes: Sequence[str]) -> list[str]:
    return ["--", *(f":(literal){prefix}" for prefix in prefixes if prefix)]


def _list(host: Host, prefixes: Sequence[str]) -> _Listing:
    within = _pathspecs(prefixes)
    with ThreadPoolExecutor(1) as pool:
        # A .gitignore has its effect even when it is ignored itself.
        others = pool.submit(
            host.git.fields,
            "ls-files",
            "-z",
            "--others",
            "--exclude-standard",
            "--exclude=!.gitignore",
            *within,
        )
        rows = host.git.fields("ls-files", "-z", "-v", "--stage", *within)
    # Each row is "TAG MODE OID STAGE\tPATH", and all but the path is of fixed width.
    unusual = [row for row in rows if not row.startswith("H 10")]
    submodules = {row[52:] for row in unusual if row[2:8] == SUBMODULE}
    skipped = {row[52:] for row in unusual if row[0] in "Ss"}
    tracked = {row[52:] for row in rows} - submodules
    untracked = {path for path in others.result() if not path.endswith("/")}
    ignore_files = {p for p in (*tracked, *untracked) if p.endswith("/.gitignore") or p == ".gitignore"}
    if doubtful := ignore_files & untracked:
        asked = joined(f"./{path}" for path in doubtful)  # A leading colon would be read as magic.
        ignored = split(host.git.call("check-ignore", "-z", "--stdin", stdin=asked).stdout)
        untracked -= {path.removeprefix("./") for path in ignored}
    return _Listing(
        tracked=tracked,
        untracked=untracked,
        unchecked=skipped | {row[52:] for row in unusual if row[0].islower()},
        absent=skipped - files_among(host.root, skipped),
        submodules=submodules,
        clones={path[:-1] for path in others.result() if path.endswith("/")},
        ignore_files=ignore_files,
    )


def _excluded(paths: set[str], folders: set[str], mounts: Sequence[Mount], options: Options) -> set[str]:
    """Globs match a file by its path in the workspace, in its repository, or in its source."""
    if not options.include and not options.exclude:
        return set()
    included, excluded = matcher(options.include), matcher(options.exclude)
    left_out = set()
    for path in paths:
        mount, rest = next((m, rest) for m in mounts if (rest := below(path, m.prefix)) is not None)
        names = {name + "/" * (path in folders) for name in (path, rest, join(mount.at, rest))}
        if any(map(excluded, names)) or (options.include and path not in folders and not any(map(included, names))):
            left_out.add(path)
    return left_out


def _as_stored(
    store: Store, host: Host, differences: list[Change], listing: _Listing, within: list[str]
) -> dict[str, Entry | None]:
    """Of the files whose bytes differ from HEAD's, many may be clean: git converted them on checkout."""
    differences = [change._replace(new=_with_stored_mode(host, change)) for change in differences]
    kinds = converted_paths(host, [change.path for change in differences if change.new])
    clean: dict[str, Entry | None] = {}
    if candidates := (kinds.keys() & listing.tracked) - listing.unchecked:
        candidates -= set(host.git.fields("diff-files", "-z", "--name-only", "--ignore-submodules", *within))
        rows = host.git.fields("ls-files", "-z", "--stage", *within)
        clean = {row[50:]: Entry(row[:6], row[7:47]) for row in rows if row[50:] in candidates}
    edits = to_stored(store, host, [change for change in differences if change.path not in clean], kinds) | clean
    return {change.path: edits[change.path] for change in differences if edits[change.path] != change.old}


def _with_stored_mode(host: Host, change: Change) -> Entry | None:
    """Git may have been told that this file system cannot be trusted with modes or links."""
    old, new = change.old, change.new
    if new is None or new.mode == LINK:
        return new
    if old and old.mode == LINK and not host.enabled("core.symlinks", True):
        return Entry(LINK, new.oid)
    if not host.enabled("core.filemode", True):
        return Entry(EXECUTABLE if old and old.mode == EXECUTABLE else FILE, new.oid)
    return new
