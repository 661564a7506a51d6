"""A host repository as it stands, uncommitted work and all, as trees. It changes nothing of the host's."""

from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from patchlab.records.lab import Mount, Options
from patchlab.workspace.admitted import note_admitted
from patchlab.workspace.conversion import converted_paths, to_stored, to_working
from patchlab.workspace.file_index import FileIndex, cached_index, files_among
from patchlab.workspace.git import joined, split
from patchlab.workspace.host import Host, find_host
from patchlab.workspace.ignores import frozen_rules, literal
from patchlab.workspace.own_folders import own_folders
from patchlab.workspace.paths import ancestors, below, join, matcher
from patchlab.workspace.secrets import find_secrets, harmless_versions, scan_changes, scan_committed
from patchlab.workspace.store import EXECUTABLE, FILE, LINK, SUBMODULE, Change, Entry, Store


@dataclass(frozen=True)
class Snapshot:
    host: Host
    mounts: list[Mount]
    options: Options
    head: str | None
    head_tree: str
    tree: str  # HEAD's tree with the mounted folders as `git add -A` would store them, hidden paths aside.
    raw: str  # The mounted files that go in, byte for byte.
    files: int
    hidden: set[str]  # Paths that the sandbox may not change.
    secrets: set[str]  # Withheld, unless they are admitted.
    admitted: set[str]  # The secrets that the user lets in.
    as_committed: set[str]  # Their uncommitted changes hold a secret, so both trees have HEAD's version.
    findings: dict[str, str]  # The line and kind of a secret, for the files that were judged by content.
    own_folders: set[str]
    untracked: set[str]
    unchecked: set[str]  # Marked assume-unchanged or skip-worktree: git does not show local edits to these.
    submodules: set[str]
    clones: set[str]  # Untracked repositories inside this one.
    ignore_rules: list[str]


@dataclass(frozen=True)
class _Listing:
    tracked: set[str]
    untracked: set[str]
    unchecked: set[str]
    absent: set[str]  # Left out by a sparse checkout.
    submodules: set[str]
    clones: set[str]
    ignore_files: set[str]


def take_snapshot(
    store: Store, host: Host, mounts: Sequence[Mount], options: Options, also: Collection[str] = ()
) -> Snapshot:
    """`also` names paths that are about to be written. They are taken as they are, even if ignored or withheld."""
    prefixes = [mount.prefix for mount in mounts]
    with cached_index(store, host, prefixes) as index, ThreadPoolExecutor(2) as pool:
        status = pool.submit(index.status)
        head = host.head()
        head_tree = host.git.text("rev-parse", f"{head}^{{tree}}") if head else store.empty_tree
        added = pool.submit(_added, host, head_tree, prefixes)
        own = own_folders(store.context, host.root, prefixes)
        listing = _list(host, prefixes, own)
        allowed = _allowed(host, mounts, options, listing)
        paths = listing.tracked | listing.untracked
        ignored = allowed - paths
        paths |= ignored
        excluded = excluded_paths(paths | listing.submodules, listing.submodules, mounts, options)
        excluded |= own | {path for folder in own for path in paths if below(path, folder)}
        paths -= excluded | listing.absent
        findings = find_secrets(host, paths, listing.untracked | added.result())
        secrets = findings.keys() | (ignored & paths)
        allowed = paths if options.include_secrets else allowed
        wanted = (paths - (secrets - allowed)).union(also)
        raw, differences = _hash(store, index, status.result(), wanted, head_tree, prefixes)

    hidden = (excluded | secrets).difference(also) | listing.absent | listing.submodules | listing.clones
    differences = [c._replace(new=_with_stored_mode(host, c)) for c in differences if c.path not in hidden]
    kinds = converted_paths(host, [change.path for change in differences if change.new])
    clean = _clean(host, kinds, listing, _pathspecs(prefixes))
    local = [change for change in differences if change.path not in clean or clean[change.path] != change.old]

    in_changes = scan_changes(store, local, listing.unchecked)
    gained = in_changes.keys() - secrets
    committed = paths - listing.untracked - secrets - {change.path for change in local if not change.old}
    in_commit = scan_committed(store, raw, committed - gained)
    secrets.update(in_commit)
    fallbacks = harmless_versions(store, [c for c in local if c.path in gained and c.path not in allowed])
    secrets |= gained - fallbacks.keys()

    admitted, withheld = secrets & allowed, (secrets - allowed).difference(also) & wanted
    as_committed = {path: entry for path, entry in fallbacks.items() if path not in also}
    note_admitted(store, store.lookup(raw, admitted))
    raw = store.edit(raw, dict.fromkeys(withheld) | to_working(store, host, as_committed, []))
    # If the committed version replaced a file in the snapshot, writing to it would lose the local one.
    hidden |= secrets.difference(also) | (as_committed.keys() if also else set())

    local = [change for change in local if change.path not in hidden and change.path not in as_committed]
    edits = _as_stored(store, host, local, kinds, clean)
    return Snapshot(
        host=host,
        mounts=list(mounts),
        options=options,
        head=head,
        head_tree=head_tree,
        tree=store.edit(head_tree, edits),
        raw=raw,
        files=len(wanted) - len(withheld),
        hidden=hidden,
        secrets=secrets,
        admitted=admitted,
        as_committed=set(as_committed),
        findings={path: found for path, found in (findings | in_changes | in_commit).items() if found},
        own_folders=own,
        untracked=listing.untracked,
        unchecked=listing.unchecked,
        submodules=listing.submodules - excluded,
        clones=listing.clones,
        ignore_rules=frozen_rules(host, mounts, listing.ignore_files),
    )


def _hash(
    store: Store,
    index: FileIndex,
    status: tuple[set[str], set[str]],
    wanted: set[str],
    head_tree: str,
    prefixes: Sequence[str],
) -> tuple[str, list[Change]]:
    """The tree of these files, and how it differs from HEAD's."""
    known, changed = status
    raw = index.update(forget=known - wanted, read=(wanted - known) | (changed & wanted))
    differences = store.changes(head_tree, raw, prefixes)
    # The index may remember files whose content went into the store of another lab.
    present = store.sizes({change.new.oid for change in differences if change.new})
    if lost := [change.path for change in differences if change.new and change.new.oid not in present]:
        index.forget(lost)
        raw = index.update(forget=(), read=lost)
        differences = store.changes(head_tree, raw, prefixes)
    return raw, differences


def _added(host: Host, head_tree: str, prefixes: Sequence[str]) -> set[str]:
    """The files that git tracks and HEAD lacks, as after `git add` or `git add -N`."""
    options = ("--cached", "-z", "--name-only", "--no-renames", "--diff-filter=A", "--ita-visible-in-index")
    return set(host.git.fields("diff-index", *options, head_tree, *_pathspecs(prefixes)))


def _allowed(host: Host, mounts: Sequence[Mount], options: Options, listing: _Listing) -> set[str]:
    """This repository's files that --allow-secret names, ignored ones too."""
    named = [join(m.prefix, rest) for m in mounts for one in options.allowed_secrets if (rest := below(one, m.at))]
    foreign = listing.submodules | listing.clones
    mine = [path for path in named if foreign.isdisjoint(ancestors(path)) and ".git" not in path.split("/")]
    return files_among(host.root, mine)


def submodules_of(snapshot: Snapshot) -> list[tuple[Host, Mount]]:
    """The checked-out submodules within a snapshot's mounts, each with a mount of its own."""
    found = []
    for path in sorted(snapshot.submodules):
        folder = snapshot.host.root / path
        host = find_host(snapshot.host.context, folder) if (folder / ".git").exists() else None
        if host and host.root == folder:
            found.append((host, Mount("", workspace_path(path, snapshot.mounts))))
    return found


def workspace_path(path: str, mounts: Sequence[Mount]) -> str:
    return next(join(m.at, rest) for m in mounts if (rest := below(path, m.prefix)) is not None)


def _pathspecs(prefixes: Sequence[str]) -> list[str]:
    return ["--", *(f":(literal){prefix}" for prefix in prefixes if prefix)]


def _list(host: Host, prefixes: Sequence[str], own: Collection[str]) -> _Listing:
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
            *(f"--exclude={literal(folder)}" for folder in own),
            *within,
        )
        rows = host.git.fields("ls-files", "-z", "-v", "--stage", *within)
    # Each row is "TAG MODE OID STAGE\tPATH", and all but the path is of fixed width.
    start = rows[0].index("\t") + 1 if rows else 0
    unusual = [row for row in rows if not row.startswith("H 10")]
    submodules = {row[start:] for row in unusual if row[2:8] == SUBMODULE}
    skipped = {row[start:] for row in unusual if row[0] in "Ss"}
    tracked = {row[start:] for row in rows} - submodules
    untracked = {path for path in others.result() if not path.endswith("/")}
    ignore_files = {p for p in (*tracked, *untracked) if p.endswith("/.gitignore") or p == ".gitignore"}
    if doubtful := ignore_files & untracked:
        asked = joined(f"./{path}" for path in doubtful)  # A leading colon would be read as magic.
        ignored = split(host.git.call("check-ignore", "-z", "--stdin", stdin=asked).stdout)
        untracked -= {path.removeprefix("./") for path in ignored}
    return _Listing(
        tracked=tracked,
        untracked=untracked,
        unchecked=skipped | {row[start:] for row in unusual if row[0].islower()},
        absent=skipped - files_among(host.root, skipped),
        submodules=submodules,
        clones={path[:-1] for path in others.result() if path.endswith("/")},
        ignore_files=ignore_files,
    )


def excluded_paths(paths: set[str], folders: set[str], mounts: Sequence[Mount], options: Options) -> set[str]:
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


def _clean(host: Host, converted: Collection[str], listing: _Listing, within: list[str]) -> dict[str, Entry]:
    """Of the files whose bytes differ from HEAD's, many may be as they are staged: git converted them on checkout."""
    candidates = listing.tracked.intersection(converted) - listing.unchecked
    if not candidates:
        return {}
    candidates -= set(host.git.fields("diff-files", "-z", "--name-only", "--ignore-submodules", *within))
    rows = (row.split("\t", 1) for row in host.git.fields("ls-files", "-z", "--stage", *within))
    return {path: Entry(*fields.split()[:2]) for fields, path in rows if path in candidates}


def _as_stored(
    store: Store, host: Host, changes: list[Change], kinds: dict[str, str], clean: dict[str, Entry]
) -> dict[str, Entry | None]:
    unknown = [change for change in changes if change.path not in clean]
    edits = to_stored(store, host, unknown, kinds) | clean
    return {change.path: edits[change.path] for change in changes if edits[change.path] != change.old}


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
