"""The project's own hooks run in the sandbox."""

import json

import pytest

from patchlab.labs.git_hooks import Hooks, find_hooks
from patchlab.records.lab import Options
from patchlab.workspace.sources import resolve_sources
from patchlab.workspace.store import Store
from patchlab.workspace.workspace_input import WorkspaceInput, hosts_tree, snapshot_sources
from tests.support.user import here

# `try FILE MESSAGE` changes a file, and says whether it could be committed.
TRY = """try() {
    echo more >>"$1"; git add "$1"
    if git commit -qm "$2" 2>&1; then echo "passed $2"; else echo "failed $2"; git reset -q --hard; fi
}
"""


def executables(repository, files):
    repository.write(files)
    for name in files:
        (repository / name).chmod(0o755)


def test_huskys_hooks_judge_the_tools_commits_and_never_run_on_the_host(user, project):
    old_style = (
        '#!/usr/bin/env sh\r\n. "$(dirname -- "$0")/_/husky.sh"\r\n\r\ngrep -q ^fix "$1"\r\necho "$0 agrees"\r\n'
    )
    files = {
        ".husky/pre-commit": f"touch {user.folder}/ran 2>/dev/null || :\nif lint; then exit 1; fi\n",
        ".husky/commit-msg": old_style,
        ".husky/post-rewrite": "#!/bin/bash\nread -ra ids; echo $1 ${#ids[@]}\n",
        ".gitignore": "node_modules\n",
    }
    project.commit(files)
    executables(project, {".git/hooks/post-commit": "#!/bin/sh\necho the-hosts-own\n"})
    project.git("config", "core.hooksPath", ".husky/_")
    script = """mkdir -p node_modules/.bin .git/hooks
        echo 'git diff --cached --name-only | grep -q b.txt' >node_modules/.bin/lint
        echo 'echo own $1 $(wc -l)' >.git/hooks/post-rewrite; chmod +x node_modules/.bin/lint .git/hooks/*
        try b.txt fix-b; try a.txt wrong; try a.txt fix-a
        git commit -q --amend -m fix-again
        HUSKY=0 try b.txt skipped
        rm -r node_modules .git/hooks"""
    done = user.session(project, TRY + script)
    agrees = "./.husky/commit-msg agrees\n"
    assert (
        f"failed fix-b\nfailed wrong\n{agrees}passed fix-a\n{agrees}amend 2\nown amend 1\npassed skipped\n" in done.err
    )
    assert done.report["leftovers"] == []
    assert "the-hosts-own" not in done.err

    script = """mkdir .husky/_; echo '*' >.husky/_/.gitignore; echo 'exit 0' >.husky/_/husky.sh
        try a.txt wrong
        git config core.hooksPath /dev/null; try a.txt unchecked"""
    resumed = user.resume(done.id, TRY + script)
    assert "failed wrong\npassed unchecked\n" in resumed.err
    assert not any(one["only_copy"] for one in resumed.report["leftovers"])
    user.run("apply", done.id)
    assert {*project.files()} == {"a.txt", "b.txt", *files}
    assert not (user.folder / "ran").exists()


def test_each_repositorys_hooks_see_only_that_repository(user):
    api, web = user.repository("api"), user.repository("web")
    formatter = """#!/bin/sh -e
        unset GIT_DIR GIT_WORK_TREE
        echo "api in ${PWD##*/}, top $(basename "$(git rev-parse --show-toplevel)"):" $(git diff --cached --name-only)
        echo formatted >>a.txt; git add a.txt; git rm -q --ignore-unmatch b.txt; git gc -q 2>/dev/null
        other=$(mktemp -d); git -C "$other" init -q; git -C "$other" ls-files
    """
    executables(api, {"my hooks/pre-commit": formatter, "my hooks/post-commit": "git show --format=%s --name-only\n"})
    api.commit({"my hooks/commit-msg": "exit 1\n", ".husky/pre-commit": "exit 1\n"})  # Git would run neither.
    api.git("config", "core.hooksPath", api / "my hooks")
    web.commit({".husky/commit-msg": 'grep -q web "$1"\n'})
    script = """w='-w $(eb)'
        try "./$w/a.txt" wrong; try "./$w/a.txt" web-only
        git commit -q --amend -m reworded || echo not reworded
        echo more | tee -a deep/api/a.txt >>"./$w/b.txt"; git commit -qam web-and-api
        git show --format= --name-status; git status --short; git fsck --no-dangling 2>&1; tail -n 1 deep/api/a.txt"""
    done = user.session(api, TRY + script, "--source", web, "--mount=deep/api", "--mount=-w $(eb)")
    expected = "failed wrong\npassed web-only\nnot reworded\napi in api, top api: a.txt\nweb-and-api\n\na.txt\nb.txt\n"
    assert expected in done.err
    assert "M\t-w $(eb)/b.txt\nM\tdeep/api/a.txt\nD\tdeep/api/b.txt\nformatted\n" in done.err
    assert done.report["leftovers"] == []

    script = """echo 'git stash -q; exit 1' >'deep/api/my hooks/pre-commit'
        try deep/api/a.txt stashed; git stash list; git show stash:a.txt | tail -n 1"""
    said = user.resume(done.id, TRY + script).err
    assert "failed stashed\nstash@{0}: Left by a hook, with paths from deep/api\nmore\n" in said


def test_a_manager_runs_if_it_is_there_and_is_named_if_not(user):
    one = user.repository("one", {"lefthook.yml": "pre-commit: {}\n"})
    two = user.repository("two", {".pre-commit-config.yaml": "default_stages: [commit-msg]\n"})
    script = """try one/a first; try two/a second
        mkdir /tmp/bin; PATH=/tmp/bin:$PATH
        echo 'echo ${PWD##*/}: "$@"' | tee /tmp/bin/lefthook >/tmp/bin/pre-commit; chmod +x /tmp/bin/*
        try one/a third; try two/a fourth"""
    said = user.session(one, TRY + script, "--source", two, "--mount=one", "--mount=two").err
    expected = [
        "patchlab: lefthook is not installed here, so the hooks in one/lefthook.yml did not run.",
        "passed first",
        "patchlab: pre-commit is not installed here, so the hooks in two/.pre-commit-config.yaml did not run.",
        "passed second",
        "one: run --no-auto-install pre-commit",
        "passed third",
        *(
            f"two: hook-impl --config=.pre-commit-config.yaml --hook-type={event} --hook-dir=/patchlab/hooks --{rest}"
            for event, rest in (("pre-commit", ""), ("commit-msg", " /home/patchlab/workspace/.git/COMMIT_EDITMSG"))
        ),
        "passed fourth",
    ]
    assert "\n".join(expected) in said


@pytest.mark.pure
@pytest.mark.parametrize(
    ("files", "setting", "source", "expected"),
    [
        ({"package.json": json.dumps({"devDependencies": {"simple-git-hooks": "2"}})}, None, ("", None), None),
        ({"package.json": "{", ".husky": "a file"}, ".git/hooks", ("", None), None),
        ({"package.json": '{"simple-git-hooks": {}}'}, "~/hooks", ("", "x"), ("x", "simple-git-hooks", "package.json")),
        ({".pre-commit-config.yaml": "", ".husky/pre-push": ""}, None, ("", None), ("", "husky", ".husky")),
        ({"tools/git/pre-push": ""}, "./tools/git/", ("", None), ("", "folder", "tools/git")),
        ({"web/.husky/pre-push": ""}, "web/.husky/_", ("web", None), ("", "husky", "web/.husky")),
        ({"web/.husky/pre-push": ""}, "web/.husky/_", ("web", "renamed"), None),
        ({".husky/pre-push": "", "web/a": ""}, ".husky", ("web", None), None),
    ],
)
def test_which_hooks_a_source_has(user, files, setting, source, expected):
    project = user.repository(files=files)
    if setting:
        project.git("config", "core.hooksPath", setting)
    store = Store(here(), user.folder / "store").create()
    snapshots = snapshot_sources(store, resolve_sources(store.context, [(project / source[0], source[1])]), Options())
    found = find_hooks(store, WorkspaceInput(hosts_tree(store, snapshots), snapshots))
    assert found == ([Hooks(*expected)] if expected else [])
