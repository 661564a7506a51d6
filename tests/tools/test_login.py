"""A made-up service accepts each token once, and hands out the next."""

import pytest

from tests.support.user import wait_until

TOOL = """
authentication: {method: environment_variables, variable_names: [SUB_KEY], any_of: true}
login:
  command: [sh, -c, 'read code && echo "$code" > ~/.sub/token']
  files: [~/.sub/token]
extractable_artifacts: [{name: state, container_path: ~/.sub, type: directory, archive_subpath: state}]
personal_files: [{host: ~/.sub/skills, container: ~/.sub/skills}, {host: ~/.sub/none.md, container: ~/.sub/none.md}]
litter: [.sub-cache/]
continue_prompt_command: [bash, -c, "echo continuing; {prompt}"]
"""
WAYS = {"in place": "echo {} > token", "by rename": "echo {} > new && mv new token"}


@pytest.mark.parametrize("way", ["by rename", pytest.param("in place", marks=pytest.mark.slow)])
def test_two_labs_and_a_resume_stay_logged_in_as_the_token_rotates(user, project, way):
    def renewing(number):
        return f"cd ~/.sub; touch chat; test $(cat token) = token-{number} && " + WAYS[way].format(
            f"token-{number + 1}"
        )

    user.add_tool("sub", TOOL)
    user.write(".sub/token", "the host's own")
    assert "run `patchlab login sub`" in user.session(project, "true", tool="sub").err
    user.run("login", "sub", "--network=none", code=1)
    user.run("login", "sub", "--network=none", stdin=b"token-1\n")

    one, two = (user.idle(project, "--tool=sub") for _ in range(2))
    for number, lab, other in ((1, one, two), (2, two, one), (3, one, two)):
        user.shell(lab, renewing(number))
        wait_until(lambda: user.shell(other, "cat ~/.sub/token") == f"token-{number + 1}\n")  # noqa: B023
    resumed = user.resume(two, renewing(4))
    assert ("continuing" in resumed.err, "Warning" in resumed.err) == (True, False)
    user.session(project, renewing(5), tool="sub")

    assert (user.home / ".sub/token").read_text() == "the host's own"
    assert not list(user.state.glob("labs/**/artifacts/**/token"))
    user.run("login", "sub", "--logout")
    assert "may not be logged in" in user.session(project, "! cat ~/.sub/token", tool="sub").err


def test_a_login_alone_opens_its_hosts_until_the_logout(user, project, serve):
    server = serve()
    login = "{command: [sh, -c, 'echo made-up >~/.sub/token'], files: [~/.sub/token], hosts: [127.0.0.1:%d]}"
    user.use_curl(f"hosts: []\nlogin: {login % server.port}\n")
    fetch = f"curl -s --noproxy '' http://127.0.0.1:{server.port}"
    user.run("login", "curl", "--network=none")
    assert "hello" in user.closed(project, fetch).err
    user.run("login", "curl", "--logout")
    assert "Patchlab refused" in user.closed(project, fetch).err


def test_personal_files_come_along_and_litter_stays_behind(user, project):
    user.add_tool("sub", TOOL)
    user.write("dotfiles/review/SKILL.md", "my skill\n")
    (user.home / ".sub/skills").mkdir(parents=True)
    (user.home / ".sub/skills/review").symlink_to(user.home / "dotfiles/review")
    done = user.session(project, "cat ~/.sub/skills/*/*; mkdir .sub-cache; touch .sub-cache/x y", tool="sub")
    assert ("my skill" in done.err, user.run("diff", done.id).out) == (True, "+ y\n")
