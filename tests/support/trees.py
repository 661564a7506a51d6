from patchlab.workspace.store import FILE, Entry


def tree(store, files):
    entries = {path: Entry(FILE, store.write_blob(text.encode())) for path, text in files.items() if text is not None}
    return store.edit(store.empty_tree, entries)
