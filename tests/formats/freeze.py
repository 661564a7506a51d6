"""Freezes what a release stores: `python -m tests.formats.freeze RELEASE_CHECKOUT format-N`.

The archive has a state folder, two repositories, a folder of tasks, and what the release itself answered about them.
"""

import json
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from tests.support import engine
from tests.support.crew import REJECT, Crew
from tests.support.suites import MEND, TEST, mend
from tests.support.user import User

ROOT = Path("/tmp/patchlab-frozen")  # The records hold this path, and the tests put their own in its place.


def fill(user):
    """Returns the commands whose answers are frozen too."""
    crew, library = Crew(user), user.repository("library")
    project = crew.project
    project.commit({".gitignore": "*.log\n"})
    project.commit({"other.txt": "wrong\n"})
    mend(project, "other")
    user.bench("mine", project, "--out=tasks", TEST)
    user.bench("run", "tasks", f"--agent={MEND}", "--network=none")
    library.commit({".patchlab.json": '{"requirements": {"environment_variables": {"TRUSTED": "yes"}}}'})
    user.run("trust", library, "--yes")
    project.write({"untracked.txt": "untracked\n"})

    user.session(project, "echo right > word.txt; echo notes > notes.log", "--name=unapplied")
    user.resume("unapplied", "echo more > more.txt; git commit -qam Mend; echo s >> kept.txt; git stash -q")
    report = user.verify("unapplied", TEST)["id"]
    user.session(project, "touch p/x l/y", "--name=pair", "--mount=p", "--source", library, "--mount=l")
    user.json("create", library, "--tool=shell", "--name=applied", "-p", "echo x >> a.txt")
    user.run("apply", "applied")
    crew.queue("--wait", "--name=accepted")
    crew.queue("--wait", "--name=rejected", "--retries=0", reviewer=REJECT, code=1)
    user.podman("rm", "--force", *user.containers())
    labs = ["unapplied", "pair", "applied", "accepted", "rejected"]
    return [
        ["list"],
        *([command, lab] for lab in labs for command in ("inspect", "diff")),
        *(["runs", lab] for lab in labs[3:]),
        ["runs"],
        ["evidence"],
        ["bench", "list", "tasks"],
        ["bench", "report", "tasks"],
    ], report


def main(release, name):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        engine.set_up(Path(folder))
        ROOT.mkdir()
        try:
            user = User(ROOT, Path(folder))
            user.environment["PYTHONPATH"] = release
            commands, report = fill(user)
            answers = [[words, json.loads(user.run(*words, "--json", code=None).out)] for words in commands]
            patch = user.run("patch", "unapplied").out
            (ROOT / "answers.json").write_text(json.dumps({"answers": answers, "report": report, "patch": patch}))
            with tarfile.open(Path(__file__).with_name(f"{name}.tar.xz"), "w:xz") as archive:
                archive.add(ROOT, ".", filter=lambda one: None if one.name.endswith((".sample", "/cache")) else one)
        finally:
            shutil.rmtree(ROOT)
            engine.tear_down(Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
