import pytest

from patchlab.verify.excerpts import Excerpts
from patchlab.workspace.store import FILE, Entry, Store
from tests.support.user import here

pytestmark = pytest.mark.pure

JS = "  it('says <hi>', () => {\n    check(1);\n  });"
PYTHON = '    @mark(\n        "a",\n    )\n'
PYTHON += '    def test_a(\n        self,\n    ):\n        x = """\nleft\n"""\n        check(1)'


@pytest.fixture
def excerpts(user):
    store = Store(here(), user.folder / "store")
    store.create()

    def excerpts(path, old, new):
        blobs = (store.write_blob(text.encode()) for text in (old, new))
        return Excerpts(
            store, *(store.edit(store.empty_tree, {path: Entry(FILE, blob)}) for blob in blobs), {path: "test"}
        )

    return excerpts


@pytest.mark.parametrize(
    ("path", "name", "test"),
    [
        ("t/test_a.py", "t/test_a.py::T::test_a[x::y]", PYTHON),
        ("t/test_a.py", "t.test_a.T.test_a #2", PYTHON),
        ("a.test.js", "a.test.js::group > says <hi>", JS),
        ("test/b.js", "group::says <hi>", JS),
        ("x_test.go", "x/y::TestA/case_1", "func TestA(t *testing.T) {\n\tcheck(1)\n}"),
        ("src/lib.rs", "x::tests::adds", "#[test]\nfn adds() {\n    check(1);\n}"),
        ("ATest.php", "ATest::testA with data set #0", "public function testA(): void\n{\n    check(1);\n}"),
        ("ATest.java", "p.ATest::adds(int)[1]", "@Test\nvoid adds(int n) {\n    check(1);\n}"),
    ],
)
@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")], ids=["clean", "windows"])
def test_a_tests_own_text_is_found_in_each_language(excerpts, path, name, test, saved):
    file = saved(f"above(1)\n\n{test}\n\nbelow(1)\n")
    found = excerpts(path, file, file.replace("(1)", "(2)"))
    old, new = found.shown(name, None)
    assert (old.split(), new, found.is_unchanged(name)) == (test.split(), old.replace("(1)", "(2)"), False)

    beside = excerpts(path, file, file.replace("above(1)", "above(2)"))
    assert [text.split("\n")[:2] for text in beside.shown(name, None)] == [
        [f"@@ {path}", f"above({n})"] for n in (1, 2)
    ]
    assert beside.is_unchanged(name)
