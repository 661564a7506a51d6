"""Taking some of the hunks between two trees."""

import itertools

import pytest

from patchlab.errors import PatchlabError
from patchlab.labs.review import changes_matching
from patchlab.workspace.hunks import find_hunks, with_hunks
from patchlab.workspace.store import EXECUTABLE, FILE, LINK, Entry, Store
from tests.support.user import here

pytestmark = pytest.mark.pure

MIDDLE = b"".join(b"line %d\n" % number for number in range(10))


@pytest.fixture
def store(user, request):
    store = Store(here(), user.folder / "store").create()
    store.use_hashing(getattr(request, "param", "sha1"))
    return store


def tree(store, files):
    pairs = {path: one if isinstance(one, tuple) else (FILE, one) for path, one in files.items()}
    entries = {path: Entry(mode, store.write_blob(content)) for path, (mode, content) in pairs.items()}
    return store.edit(store.empty_tree, entries)


@pytest.mark.parametrize(
    ("starts", "middle", "ends"),
    [
        ((b"\xef\xbb\xbfa\r\n", b"\xef\xbb\xbfb\r\nc\r\n"), MIDDLE.replace(b"\n", b"\r\n"), (b"z\r\n", b"z\n")),
        ((b"caf\xe9\n", b""), MIDDLE, (b"end", b"end\n")),
        ((b"", b"a\rb\x0c\x85\n\n"), MIDDLE, (b"end\n", b"end\nmore")),
        ((b"-- a\n", b"++ b\n@@ -1 +1 @@\ndiff --git a/0 b/0\nBinary files \n"), MIDDLE, (b"\\ x", b"\\ y")),
        ((b"a\n", b"b\n"), MIDDLE + b"x\n", (b"", b"\n")),
    ],
)
def test_every_choice_of_hunks_gives_exact_bytes_and_the_rest_can_follow(store, starts, middle, ends):
    def version(mode, start, end):
        return tree(store, {'odd "\n\udcff': ((FILE, EXECUTABLE)[mode], starts[start] + middle + ends[end])})

    old, new = version(0, 0, 0), version(1, 1, 1)
    hunks = find_hunks(store, old, new)
    assert [hunk.kind for hunk in hunks] == ["mode", "text", "text"]
    for choice in itertools.product((0, 1), repeat=3):
        part = with_hunks(store, old, [*itertools.compress(hunks, choice)])
        assert part == version(*choice)
        assert with_hunks(store, part, find_hunks(store, part, new)) == new


@pytest.mark.parametrize("store", ["sha1", "sha256"], indirect=True)
def test_what_has_no_lines_to_choose_from_is_one_hunk(store):
    old = {"binary": b"\0a", "emptied": b"e\n", "empty": b"", "gone": b"g\n", "link": (LINK, b"a"), "was": MIDDLE}
    new = {"binary": b"\0b", "emptied": b"", "empty": b"e", "is": MIDDLE + b"!\n", "link": b"a", "new": b""}
    before, after = tree(store, old), tree(store, new)
    hunks = find_hunks(store, before, after)
    assert " ".join(hunk.kind for hunk in hunks) == "binary text text deleted renamed link added"
    for hunk in hunks:
        path = hunk.change.path
        rest = {name: one for name, one in old.items() if name not in (path, hunk.renamed_from)}
        assert with_hunks(store, before, [hunk]) == tree(store, rest | ({path: new[path]} if path in new else {}))


def test_an_id_names_one_change_in_one_place(store):
    def ids(old, new, root="root"):
        return [hunk.id_in(root) for hunk in find_hunks(store, tree(store, {"f": old}), tree(store, {"f": new}))]

    old, new = MIDDLE + b"a\n" + MIDDLE, MIDDLE + b"b\n" + MIDDLE
    first, second = ids(old * 2, new * 2)
    assert first != second
    assert ids(old * 2, b"more\n" + old + new)[1] == second
    assert not {first, second} & {*ids(new + old, new * 2), *ids(old * 2, new * 2, "other")}


def test_a_file_in_place_of_a_folder_takes_no_file_away_unasked(store):
    old, new = tree(store, {"a/x": MIDDLE, "z": b"1"}), tree(store, {"a": b"file\n", "b/x": MIDDLE, "z": b"2"})
    with pytest.raises(PatchlabError, match="would also remove a/x"):
        with_hunks(store, old, find_hunks(store, old, new)[:1])
    assert [change.path for change in changes_matching(store, old, new, "a".__eq__)] == ["a", "a/x", "b/x"]
