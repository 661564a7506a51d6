import pytest

from patchlab.context import Context
from patchlab.errors import PatchlabError
from patchlab.forges.forge import project_at
from patchlab.forges.issues import Issue, read_issue
from patchlab.workspace.host import open_host
from tests.support.forge import Forge

pytestmark = pytest.mark.pure


def read(user, project, reference, **variables):
    context = Context(user.environment | variables, user.folder)
    try:
        return read_issue(context, reference, open_host(context, str(project)))
    except PatchlabError as error:
        return error.message


def test_a_file_gives_clean_text_or_a_clear_error(user, project):
    def from_file(content):
        (user.folder / "issue.md").write_bytes(content)
        return read(user, project, "issue.md")

    text = "\ufeff# It \x1b[31mfails\x1b[0m\r\n\r\n    code\x07\r\n\x1b]0;title\x07caf\u00e9\u202e\U000e0041\r\n"
    assert from_file(text.encode()) == from_file(text.encode("utf-16-le")) == Issue("It fails", "    code\ncafé", None)
    assert "is empty" in from_file(b"\xef\xbb\xbf \r\n")
    assert "not a text file" in from_file(b"a\0b") and "not a text file" in from_file(b"\x89PNG")
    assert "100,000 bytes" in from_file(b"x" * 100_001) and "100,000 bytes" in from_file("é".encode() * 300_000)
    assert "No such file" in read(user, project, "missing.md") and "directory" in read(user, project, "project")
    assert "has no remote" in read(user, project, "7")


def test_an_issue_is_read_through_gh_and_only_from_a_server_that_the_user_knows(user, project):
    with Forge(user) as forge:
        forge.host(project, "me/shop")
        forge.host(project, "team/shop", "upstream")
        forge.issues["team/shop", 7] = {"title": "It \x1b[1mfails", "body": None}
        forge.issues["team/shop", 8] = {"title": "A change", "body": "", "pull_request": {}}
        issue = Issue("It fails", "", "https://forge.test/team/shop/issues/7")
        assert read(user, project, "#7") == read(user, project, f"{issue.url}#issuecomment-1") == issue
        assert "is a pull request" in read(user, project, "8")
        assert "Not Found" in read(user, project, "9")
        assert "not the address of an issue" in read(user, project, "https://forge.test/team/../issues/7")
        assert "signed in to other.test" in read(user, project, "https://other.test/a/b/issues/7")
        assert forge.refused == []

        (user.folder / "bin").mkdir()
        (user.folder / "bin/git").symlink_to(project.git("--exec-path") + "/git")
        assert "needs gh" in read(user, project, "7", PATH=str(user.folder / "bin"), GH_HOST="forge.test")


@pytest.mark.parametrize(
    ("address", "url"),
    [
        ("git@forge.test:team/shop.git", "https://forge.test/team/shop"),
        ("ssh://git@forge.test:2222/a/b/c.git/", "https://forge.test/a/b/c"),
        ("https://me:secret@Forge.test:8443/team/shop", "https://forge.test:8443/team/shop"),
        ("/srv/team/shop.git", None),
        ("file:///srv/team/shop.git", None),
        ("../team/shop", None),
    ],
)
def test_a_remote_names_its_project(address, url):
    assert getattr(project_at(address), "url", None) == url
