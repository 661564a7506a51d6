"""What a front end asks before it starts a task, and the defaults that it saves."""

import pytest

from patchlab import Patchlab, PatchlabError
from patchlab.workspace.paths import matcher

SETTINGS = "# Mine\ndefault_tool: shell  # For now\ndefaults:\n  # network: none\n# The end\n"


@pytest.mark.pure
def test_a_file_is_the_scope_and_several_repositories_get_mount_names(user):
    name = "src/[a]* .py "
    api, other = user.repository("api", {name: ""}), user.repository("old/api")
    alone = Patchlab().keywords_for([f"api/{name}"])
    assert alone["source"] == [str(api)]
    assert [*map(matcher(alone["scope"]), (name, "src/a .py", f"lib/{name}"))] == [True, False, False]
    both = Patchlab().keywords_for([f"api/{name}", "old/api", "old/api/"])
    assert (both["source"], both["mount"]) == ([str(api), str(other)], ["api", "api-2"])
    assert [*map(matcher(both["scope"]), (f"api/{name}", "api/b.py", "api-2/b.py"))] == [True, False, True]
    assert Patchlab().keywords_for(["api", "old/api"])["scope"] == []


@pytest.mark.pure
def test_a_preflight_looks_at_the_ref_and_goes_on_past_a_blocker(user, project):
    project.git("switch", "--quiet", "--create", "other")
    project.commit({"Makefile": "test:\n\ttrue\n"})
    project.git("switch", "--quiet", "main")
    project.write({".env": "TOKEN=made-up\n"})
    here, there = (Patchlab().preflight(project, tool="nobody", from_=ref) for ref in (None, "other"))
    assert (here.withheld, here.tests, there.tests) == ([".env"], [], ["make test"])
    assert [one.code for one in here.blockers] == ["podman", "unknown_tool"]
    assert (Patchlab().labs(), project.lab_refs(), [*user.state.glob("cache/survey-*")]) == ([], [], [])


@pytest.mark.pure
@pytest.mark.parametrize("text", [SETTINGS, "\ufeff" + SETTINGS.replace("\n", "\r\n")])
def test_changing_settings_keeps_every_comment(user, text):
    user.configure(text.replace("defaults:", "defaults:\n  history: 5"))
    setup = Patchlab().setup
    path = setup.change_settings({"default_tool": None, "defaults.network": "open", "resource_limits.cpus": "1.5"})
    assert all(comment in path.read_text() for comment in ("# Mine", "# For now", "# network: none", "# The end"))
    wanted = {"default_tool": None, "defaults.history": 5, "defaults.network": "open", "resource_limits.cpus": "1.5"}
    assert setup.settings().items() >= wanted.items()
    with pytest.raises(PatchlabError, match="closed"):
        setup.change_settings({"defaults.history": 6, "defaults.network": "closed"})
    assert setup.settings().items() >= wanted.items()
