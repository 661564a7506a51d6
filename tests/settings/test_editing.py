import pytest

from patchlab.errors import PatchlabError
from patchlab.settings.configuration import load_configuration
from patchlab.settings.editing import remember
from tests.support.user import here

pytestmark = pytest.mark.pure


@pytest.mark.parametrize("text", [None, "", "# Mine.\n", "\ufeff# Mine.\r\ndefault_tool: shell\r\n", "projects:\n"])
def test_a_value_is_added_to_any_file(user, text):
    if text is not None:
        user.configure(text)
    path = remember(here(), ["projects", user.folder, "allow_host"], ["a.example.com"])
    remember(here(), ["projects", user.folder, "allow_host"], ["*.example.com", "a.example.com"])
    assert load_configuration(here()).projects[str(user.folder)].allow_host == ("a.example.com", "*.example.com")
    assert ("# Mine." in path.read_text()) == ("Mine" in (text or ""))


def test_the_users_own_entry_is_extended_and_no_other(user):
    user.configure("projects:\n  ~/shop: &both\n    tool: shell  # Why.\n    allow_host: [a.test]\n  ~/blog: *both\n")
    path = remember(here(), ["projects", user.home / "shop", "allow_host"], ["b.test"])
    projects = load_configuration(here()).projects
    assert {name: (one.tool, one.allow_host) for name, one in projects.items()} == {
        str(user.home / "shop"): ("shell", ("a.test", "b.test")),
        str(user.home / "blog"): ("shell", ("a.test",)),
    }
    assert "# Why." in path.read_text()


def test_a_linked_file_stays_a_link(user):
    user.write("dotfiles/patchlab.yaml", "default_tool: shell\n")
    link = user.home / ".config/patchlab/configuration.yaml"
    link.parent.mkdir(parents=True)
    link.symlink_to(user.home / "dotfiles/patchlab.yaml")
    remember(here(), ["defaults", "allow_host"], ["a.test"])
    assert link.is_symlink() and load_configuration(here()).defaults.allow_host == ("a.test",)


def test_a_faulty_file_is_left_alone(user):
    user.configure("defalts: {}\n")
    with pytest.raises(PatchlabError, match="unknown field `defalts`"):
        remember(here(), ["defaults", "allow_host"], ["a.test"])
    assert (user.home / ".config/patchlab/configuration.yaml").read_text() == "defalts: {}\n"
