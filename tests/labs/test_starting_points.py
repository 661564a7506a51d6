import base64
import functools
import json
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import patchlab
from patchlab.workspace import clones
from patchlab.workspace.git_urls import parse_url
from tests.support.crew import SCRIPT, Crew
from tests.support.user import Repository, here, manifest

SETS = '{"requirements": {"environment_variables": {"WHOSE": "%s"}}}'
NOWHERE = ("--tool=absent",)  # A `create` that ends once it has found its starting point.


def own_tool(word):
    return manifest("own", f"""prompt_command: [bash, -c, 'echo {word} tool; eval "$0"', '{{prompt}}']\n""")


def clone_of(user, origin, name="mine"):
    origin.git("clone", "--quiet", origin, user.folder / name)
    return Repository(user, user.folder / name)


def push_request(origin, ref, files):
    origin.git("switch", "--quiet", "--detach", "main")
    origin.commit(files, "A stranger's change")
    origin.git("update-ref", ref, "HEAD")
    origin.git("switch", "--quiet", "main")
    return origin.git("rev-parse", ref)


def the_clone(user):
    (folder,) = user.state.glob("clones/*/*")
    return Repository(user, folder)


def test_a_branch_brings_its_own_files_and_settings_and_is_followed(user):
    project = user.repository(files={".patchlab/tools/own.yaml": own_tool("main"), ".patchlab.json": SETS % "main"})
    project.git("switch", "--quiet", "-c", "feature")
    project.commit({".patchlab/tools/own.yaml": own_tool("feature"), ".patchlab.json": SETS % "feature", "f": "1\n"})
    project.git("switch", "--quiet", "main")
    project.write({"untracked": "mine\n"})
    user.run("trust", project, "--yes")
    before = project.fingerprint()

    error = user.error("create", project, "--from=feature", "--tool=own")
    assert (error["code"], f"patchlab trust {project} --from feature" in error["hint"]) == ("untrusted", True)
    user.run("trust", project, "--from=feature", "--yes")
    user.run("trust", project)  # The working tree's consent stands.
    done = user.session(project, "echo $WHOSE $(ls); touch new", "--from=feature", tool="own")
    assert "feature tool\nfeature f\n" in done.err
    assert (project.fingerprint(), user.record(done.id)["repositories"][0]["branch"]) == (before, "refs/heads/feature")

    project.git("switch", "--quiet", "feature")
    project.git("mv", "f", "g")
    project.git("commit", "--quiet", "--message=More", "--only", "f", "g")
    project.git("switch", "--quiet", "main")
    assert "feature tool\nfeature g new\n" in user.resume(done.id, "echo $WHOSE $(ls)").err
    project.git("switch", "--quiet", "feature")
    user.run("apply", done.id)
    assert project.git("ls-tree", "--name-only", "feature", "new") == "new"


def test_a_tag_stays_where_it_is_until_its_work_is_applied(user, project):
    project.git("-c", "protocol.file.allow=always", "submodule", "--quiet", "add", user.repository("inner"), "inner")
    project.commit()
    project.git("tag", "--annotate", "--message=One", "v1")
    project.commit({"later": "later\n"})
    project.write({"inner/uncommitted": "mine\n"})
    check = "test ! -e later -a -e inner/a.txt -a ! -e inner/uncommitted"
    client = patchlab.Patchlab()
    job = client.create(project, from_="v1", tool="shell", network="none", prompt=f"{check} && touch new")
    lab = job.result().id
    assert project.git("rev-parse", f"patchlab/{lab}^") == project.git("rev-parse", "v1^{commit}")
    user.resume(lab, check)
    user.run("apply", lab)
    assert {"later", "new"} <= project.files().keys()
    assert user.record(lab)["repositories"][0]["branch"] == "refs/heads/main"


@pytest.mark.pure
def test_starting_points_that_do_not_exist_are_named(user, project):
    origin, mine = project, clone_of(user, project)
    (mine / "sub").mkdir()
    for source, flags, code in [
        (mine, ["--from=absent"], "unknown_ref"),
        (mine, ["--from=HEAD^{tree}"], "unknown_ref"),
        (mine, ["--from=--output=x"], "usage"),
        (mine, ["--from=main", "--pr=1"], "usage"),
        (mine / "sub", ["--from=origin/main"], "invalid_source"),
        (mine, ["--pr=9"], "unknown_pull_request"),
        (origin, ["--pr=9"], "no_remote"),
        (f"file://{user.folder}/absent", [], "fetch_failed"),
        ("ftp://me:hush@127.0.0.1/x", [], "invalid_source"),
        ("ssh://-oProxyCommand=x/y", [], "invalid_source"),
    ]:
        done = user.run("create", source, "--json", "--tool=shell", *flags, code=None)
        assert (json.loads(done.out)["error"]["code"], "hush" in done.out + done.err) == (code, False)
    assert (mine.lab_refs(), list(user.state.glob("clones/*"))) == ([], [])


def test_a_url_is_cloned_once_and_its_clone_is_kept_while_it_holds_work(user):
    origin = user.repository(files={".patchlab.json": SETS % "theirs", "a": "1\n"})
    url = f"file://{origin}"
    racing = [user.start("create", url, "--tool=shell", "--json") for _ in range(2)]
    answers = [one.communicate() for one in racing]
    assert [json.loads(out)["error"]["code"] for out, _ in answers] == ["untrusted"] * 2
    assert sum(b"Cloning" in err for _, err in answers) == 1
    clone = the_clone(user)
    user.run("trust", clone, "--from=main", "--yes")

    origin.commit({"a": "2\n"})
    done = user.session(url, "echo $WHOSE $(cat a); touch new")
    assert ("theirs 2\n" in done.err, f"clone of {url} in {clone}" in done.err) == (True, True)
    user.run("apply", done.id)
    user.run("gc", "--older-than=0", "--force")
    assert (user.json("list"), clone.git("ls-files", "new")) == ([], "new")

    origin.commit({"a": "3\n"})
    assert "Starting from origin/main" in user.run("create", url, *NOWHERE, code=125).err
    assert clone.git("ls-files", "new") == "new"
    clone.git("reset", "--quiet", "--hard", "origin/main")
    user.run("gc", "--older-than=0")
    assert list(user.state.glob("clones/*")) == []


@pytest.mark.pure
def test_a_clone_runs_no_hook_fetches_no_submodule_and_knows_its_own_work(user, project):
    hook = f"#!/bin/sh\ntouch {user.folder}/ran\n"
    project.commit({"hooks/post-checkout": hook, "hooks/post-merge": hook, ".gitignore": "ignored\n"})
    project.git("update-index", "--chmod=+x", "hooks/post-checkout", "hooks/post-merge")
    project.git("-c", "protocol.file.allow=always", "submodule", "--quiet", "add", user.repository("inner"), "inner")
    project.git("commit", "--quiet", "--message=Hooks")
    project.git("tag", "apart", project.git("commit-tree", "-m", "On no branch", "HEAD^{tree}"))
    for setting in ("core.hooksPath=hooks", "submodule.recurse=true", "protocol.file.allow=always"):
        project.git("config", "--global", *setting.split("="))
    user.write("ssh", 'for last; do :; done; exec sh -c "$last"\n')
    project.git("config", "--global", "core.sshCommand", f"sh {user.home}/ssh")
    project.git("config", "--global", "ssh.variant", "simple")
    url = parse_url(f"git@forge.test:{project}")
    (killed := clones.clone_folder(here(), url).with_name(".0badc0de")).mkdir(parents=True)

    clones.update_clone(here(), url)
    project.git("commit", "--quiet", "--allow-empty", "--message=Later")
    host, clone = clones.update_clone(here(), url), the_clone(user)
    assert (clone.subjects()[0], list((clone / "inner").iterdir())) == ("Later", [])
    assert ((user.folder / "ran").exists(), killed.exists(), clones.holds_work(host)) == (False, False, False)
    clone.write({"ignored": "mine"})
    assert clones.holds_work(host)
    clone.git("stash", "--quiet", "--all")
    assert clones.holds_work(host)


@pytest.mark.pure
def test_a_login_in_a_url_is_used_and_neither_stored_nor_shown(user, project):
    class Private(SimpleHTTPRequestHandler):
        def do_GET(self):
            if self.headers["Authorization"] == "Basic " + base64.b64encode(b"me:hush/$(x)").decode():
                return super().do_GET()
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="git"')
            return self.end_headers()

    project.git("update-server-info")
    project.git("config", "--global", "credential.helper", "store")
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Private, directory=project.path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        place = f"127.0.0.1:{server.server_port}/.git"
        logins = ["me:hush-wrong@", "me:hush%2F%24(x)@", "me:hush%2F%24(x)@", ""]
        runs = [user.run("create", f"http://{one}{place}", "--json", "--verbose", *NOWHERE, code=125) for one in logins]
        server.shutdown()
    codes = [json.loads(one.out)["error"]["code"] for one in runs]
    assert codes == ["fetch_failed", "unknown_tool", "unknown_tool", "fetch_failed"]
    assert not any("hush" in one.out + one.err for one in runs)
    assert [path for path in user.home.rglob("*") if path.is_file() and b"hush" in path.read_bytes()] == []


def test_a_pull_request_needs_its_own_consent_and_inherits_nothing(user):
    recipe = '{"postCreateCommand": "sh ./*.sh"}'
    origin = user.repository(
        files={".devcontainer.json": recipe, "set-up.sh": "echo ours > ~/made", ".gitignore": ".env"}
    )
    project = clone_of(user, origin)
    commit = push_request(origin, "refs/merge-requests/7/head", {"set-up.sh": "echo theirs > ~/made", ".gitignore": ""})
    project.write({".env": "hush\n"})
    user.write("copied", "hush\n")
    given = "{allow_secret: [.env], copy: [~/copied], context: [~/copied], env: [WORD=hush], host_port: [9]}"
    user.configure(f"defaults: {{include_secrets: true}}\nprojects: {{{project}: {given}}}\n")
    user.run("trust", project, "--yes")
    before, refs = project.fingerprint(), project.git("for-each-ref")

    assert user.error("create", project, "--pr=7", "--tool=shell", "--strict-trust")["code"] == "untrusted"
    assert (project.git("for-each-ref"), (project / ".git/FETCH_HEAD").exists()) == (refs, False)
    user.run("trust", project, "--pr=7", "--yes")
    check = 'grep theirs ~/made && ! grep -rs hush ~/workspace ~/context/copied && test ! -e copied -a -z "$WORD"'
    lab = user.session(project, f"{check} && touch new", "--pr=7").id
    assert (project.fingerprint(), project.git("rev-parse", f"patchlab/{lab}^")) == (before, commit)
    assert user.record(lab)["sandbox"]["gateway"] is None  # It would serve the host's port.

    fork = user.json("fork", lab)["id"]
    project.git("branch", "--quiet", "-D", f"patchlab/{lab}", f"patchlab/{fork}")
    project.git("gc", "--quiet", "--prune=now")
    user.resume(fork, check)
    user.configure("")
    user.session(project, "grep ours ~/made")  # The same recipe, but not the image that the stranger made.


@pytest.mark.pure
def test_consent_to_an_install_is_for_one_commit_of_one_pull_request(user, project):
    mine = clone_of(user, project)
    push_request(project, "refs/pull/1/head", {"requirements.txt": "left-pad\n"})
    project.git("update-ref", "refs/pull/2/head", "refs/pull/1/head")

    def is_asked(*flags):
        return user.error("create", mine, "--tool=shell", *flags)["code"] == "untrusted"

    done = user.run("create", mine, "--tool=shell", "--pr=1", code=125)
    assert ("installs with" in done.err, f"patchlab trust {mine} --pr 1" in done.err) == (True, True)
    assert not is_asked("--pr=1", "--no-install")
    user.run("trust", mine, "--pr=1", "--yes")
    assert (is_asked("--pr=1"), is_asked("--pr=2")) == (False, True)
    push_request(project, "refs/pull/1/head", {"requirements.txt": "left-pad\n", "setup.py": ""})
    assert is_asked("--pr=1")


@pytest.mark.pure
def test_a_pull_request_cannot_name_further_repositories(user, project):
    mine = clone_of(user, project)
    user.repository("mine/private")
    sources = [{"path": ".", "mount": "one"}, {"path": "private", "mount": "two"}]
    push_request(project, "refs/pull/1/head", {".patchlab.json": json.dumps({"sources": sources})})
    assert "changes the repositories" in user.error("create", "--tool=shell", "--pr=1", cwd=mine)["message"]


def test_an_issue_is_the_prompt_and_stays_text(user, project):
    user.add_tool("echo", """prompt_command: [bash, -c, 'printf %s "$0" > prompt', '{prompt}']\n""")
    user.write("issue.md", "# --help $(touch x) crashes\n\nSee `ls`.\n")
    flags = ("--network=none", f"--issue={user.home}/issue.md")
    assert user.error("create", project, "--tool=shell", *flags, code=2)["code"] == "usage"
    lab = user.json("create", project, "--tool=echo", *flags)["id"]
    assert project.git("show", f"patchlab/{lab}:prompt") == "Issue: --help $(touch x) crashes\n\nSee `ls`."
    assert project.subjects(f"patchlab/{lab}")[0] == "Issue: --help $(touch x) crashes"


def test_a_run_takes_an_issue_and_a_tool_that_only_its_ref_has(user):
    crew = Crew(user)
    tool = manifest("own", f"prompt_command: {json.dumps(['bash', '-c', SCRIPT, '{prompt}'])}\n")
    crew.project.git("switch", "--quiet", "-c", "feature")
    crew.project.commit({".patchlab/tools/own.yaml": tool})
    crew.project.git("switch", "--quiet", "main")
    Path("issue.md").write_text("The word is wrong\n")
    flags = ("--from=feature", f"--issue={user.folder}/issue.md", "--allow-untrusted-manifests")
    try:
        run = crew.wait(crew.queue(*flags, tool="own")["id"])
    finally:
        crew.leave()
    assert (run["state"], run["task"]) == ("succeeded", "Mend the word\n\nThe word is wrong")
