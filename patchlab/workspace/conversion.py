"""Between working-tree bytes and what git stores: line endings, encodings, LFS and other filters."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from tempfile import TemporaryFile

from patchlab.workspace.git import joined
from patchlab.workspace.host import Host
from patchlab.workspace.store import Change, Edits, Entry, Store, is_file

_REWRITING = ("filter", "ident", "working-tree-encoding")


def converted_paths(host: Host, paths: Collection[str]) -> dict[str, str]:
    """How the host converts each path that it converts: by a `filter`, as `text`, or as text if it looks so."""
    if not paths:
        return {}
    fields = host.git.fields("check-attr", "-z", "--stdin", "--all", stdin=joined(paths))
    attributes: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for path, name, value in zip(fields[::3], fields[1::3], fields[2::3], strict=True):
        attributes[path][name] = value
    everywhere = host.enabled("core.autocrlf", False)
    kinds = {path: _kind(attributes[path], everywhere) for path in paths}
    return {path: kind for path, kind in kinds.items() if kind}


def _kind(attributes: Mapping[str, str], autocrlf: bool) -> str | None:
    if any(attributes.get(name, "unset") != "unset" for name in _REWRITING):
        return "filter"
    text = attributes.get("text", attributes.get("crlf"))
    if text == "unset":
        return None
    if text == "auto":
        return "auto"
    return "text" if text or "eol" in attributes else "auto" if autocrlf else None


def to_stored(store: Store, host: Host, changes: Sequence[Change], kinds: Mapping[str, str]) -> dict[str, Entry | None]:
    """What `git add` would store for each change's new bytes, given the entry stored before as its old side."""
    edits = {change.path: change.new for change in changes}
    converted = [(c.path, c.old, c.new) for c in changes if c.path in kinds and c.new and is_file(c.new)]
    with_cr = _holding_cr(store, {new.oid for path, _, new in converted if kinds[path] != "filter"})
    # Git leaves alone a file that is only guessed to be text and was committed with CRs.
    guessed = [old for path, old, new in converted if kinds[path] == "auto" and new.oid in with_cr]
    committed_with_cr = _holding_cr(store, {old.oid for old in guessed if old and is_file(old)})
    writing = host.git.using(GIT_OBJECT_DIRECTORY=str(store.path / "objects"))
    for path, old, new in converted:
        if kinds[path] != "filter" and new.oid not in with_cr:
            continue
        if kinds[path] == "auto" and old and old.oid in committed_with_cr:
            continue
        with store.git.stream("cat-file", "blob", new.oid) as content:
            stored = writing.text("hash-object", "-w", f"--path={path}", "--stdin", stdin=content)
        edits[path] = Entry(new.mode, stored)
    return edits


def to_working(store: Store, host: Host, edits: Edits, written: Iterable[tuple[str, str]]) -> dict[str, Entry | None]:
    """Working-tree bytes for stored entries.

    `written` pairs stored trees with the bytes they were made from. Those win over git's
    conversion, which does not always give back what it was given.
    """
    working = dict(edits)
    unknown = {path: entry for path, entry in edits.items() if entry}
    for stored_tree, raw_tree in written:
        same = [path for path, entry in store.lookup(stored_tree, unknown).items() if entry == unknown[path]]
        for path, entry in store.lookup(raw_tree, same).items():
            working[path] = entry
            del unknown[path]
    for path in converted_paths(host, [path for path, entry in unknown.items() if is_file(entry)]):
        with TemporaryFile(dir=store.path) as content:
            store.shared_with(host).run("cat-file", "--filters", f"--path={path}", unknown[path].oid, stdout=content)
            content.seek(0)
            working[path] = Entry(unknown[path].mode, store.write_blob(content))
    return working


def _holding_cr(store: Store, oids: Collection[str]) -> set[str]:
    blobs = zip(oids, store.contents(oids), strict=True)
    return {oid for oid, pieces in blobs if any(b"\r" in piece for piece in pieces)}
