import pytest

from patchlab.errors import PatchlabError
from patchlab.workspace.sources import resolve_sources
from tests.support.user import here

pytestmark = pytest.mark.pure


@pytest.fixture
def resolve(user):
    for name in "ab":
        user.repository(name, {"src/ui/x": "", "src2/x": "", "SRC/x": ""})
    return lambda *wanted: resolve_sources(here(), [(user.folder / path, mount) for path, mount in wanted])


def test_mounts_default_to_the_path_in_the_repository(resolve):
    assert [one.mount.at for one in resolve(("a/src/ui", None), ("a/src2", None))] == ["src/ui", "src2"]
    assert [one.mount.at for one in resolve(("a/src", "one"), ("b/src", "two/"))] == ["one", "two"]


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [
        ([("a/src", None), ("a/SRC", None)], "differ only in case"),
        ([("a/src", None), ("a/src/ui", None)], "nested"),
        ([("a", None), ("a/src", None)], "root must be its only source"),
        ([("a/src", "one"), ("b/src", None)], "no mount name"),
        ([("a/src", "same"), ("b/src", "same")], "both have the mount name"),
        ([("a/src", "x"), ("b/src", "x/y")], "overlap"),
        ([("a", "../out")], "cannot be a mount name"),
        ([("a", ".git")], "cannot be a mount name"),
        ([("a/src2/x", None)], "is not a folder"),
        ([("home", None)], "not in the working tree of a git repository"),
    ],
)
def test_sources_that_cannot_go_together_are_named(resolve, wanted, expected):
    with pytest.raises(PatchlabError, match=expected):
        resolve(*wanted)
