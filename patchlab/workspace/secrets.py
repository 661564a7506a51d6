"""Deciding which files are withheld as secrets."""

import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from patchlab.workspace import secret_names as names
from patchlab.workspace.git import joined
from patchlab.workspace.host import Host
from patchlab.workspace.secret_content import KEY_BYTES, PRIVATE_KEY, is_key, key_line, texts
from patchlab.workspace.secret_scans import Suspect, holding_secrets
from patchlab.workspace.store import Change, Entry, Store, is_file


def find_secrets(host: Host, paths: Collection[str], new: Collection[str]) -> dict[str, str]:
    """The secrets that need no scan, and so are never hashed. `new` are the uncommitted files.

    Each comes with what was found in it, which is nothing if its name was enough.
    """
    hinted = names.hinting_at_keys(paths)
    found = set(filter(names.has_secret_name, hinted))
    keys = {path: key for path in hinted - found if (key := _key_in(os.path.join(host.root, path)))}
    named = {path for path in new if path in paths and _is_private(path)}
    links = {path for path in found | named if (host.root / path).is_symlink()}
    # What .env points to is the real .env, whatever it is called.
    targets = {os.path.relpath(os.path.realpath(host.root / path), host.root) for path in links}
    targets = {path for path in targets if path in paths and path in new and not names.is_template(path)}
    return keys | dict.fromkeys(found | (named - links) | (targets - links) | _decrypted(host, paths), "")


def scan_committed(store: Store, tree: str, paths: Collection[str]) -> dict[str, str]:
    """The secrets among those of a tree's files whose names hint at credentials."""
    entries = store.lookup(tree, names.hinting_at_credentials(paths))
    return holding_secrets(
        store, [Suspect(p, entry.oid, "committed") for p, entry in entries.items() if is_file(entry)]
    )


def scan_changes(store: Store, changes: Sequence[Change], overlooked: Collection[str]) -> dict[str, str]:
    """The files that have gained a secret since the commit that these are changes to."""
    deleted = {path.rpartition("/")[2]: old for path, old, new in changes if not new}
    suspects = []
    for path, old, new in changes:
        old = old or deleted.get(path.rpartition("/")[2])  # It may have been moved.
        known = old.oid if old and is_file(old) else None
        if new and is_file(new) and new.oid != known:
            suspects.append(Suspect(path, new.oid, "overlooked" if path in overlooked else "local", known))
    return holding_secrets(store, suspects)


def harmless_versions(store: Store, changes: Sequence[Change]) -> dict[str, Entry | None]:
    """The secret-free committed versions of files that have gained a secret."""
    files = {path: old for path, old, _ in changes if old and is_file(old)}
    secret = stored_secrets(store, {path: entry.oid for path, entry in files.items()})
    return {path: entry for path, entry in files.items() if path not in secret}


def stored_secrets(store: Store, files: Mapping[str, str]) -> set[str]:
    """The secrets among a commit's files, which are given as path to object id."""
    hinted = sorted(names.hinting_at_keys(files))
    contents = zip(hinted, store.contents([files[path] for path in hinted]), strict=True)
    found = {path for path, pieces in contents if names.has_secret_name(path) or is_key(path, next(texts(pieces), ""))}
    suspects = [Suspect(path, files[path], "committed") for path in names.hinting_at_credentials(files) - found]
    return found.union(holding_secrets(store, suspects))


def written_secrets(store: Store, changes: Sequence[Change]) -> set[str]:
    """The files of a tool's that would be withheld once committed. Keys that it made for tests are no secret."""
    written = [change.path for change in changes if change.new]
    files = {path: new.oid for path, _, new in changes if new and is_file(new)}
    tests = {path for path in names.hinting_at_keys(files) if names.is_test_or_example(path)}
    found = stored_secrets(store, {path: oid for path, oid in files.items() if path not in tests})
    return found | set(filter(names.has_secret_name, names.hinting_at_keys(written)))


def _is_private(path: str) -> bool:
    by_name = names.is_store(path) or (names.is_private_settings(path) and not names.is_source(path))
    return by_name and not names.is_fixture(path)


def _key_in(path: str) -> str | None:
    with suppress(OSError), open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        if is_key(path, text := next(texts([file.read(KEY_BYTES) or b""]))):
            return f"line {key_line(text)}: {PRIVATE_KEY}"
    return None


def _decrypted(host: Host, paths: Collection[str]) -> set[str]:
    if not any(name.startswith("filter.git-crypt") for name in host.configuration):
        return set()
    fields = host.git.fields("check-attr", "-z", "--stdin", "filter", stdin=joined(paths))
    return {path for path, value in zip(fields[::3], fields[2::3], strict=True) if value.startswith("git-crypt")}
