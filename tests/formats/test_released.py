"""What a release stored opens whole. Each archive was written by that release, through freeze.py."""

import hashlib
import json
import shutil
import tarfile
from pathlib import Path

import msgspec
import pytest

from patchlab.evidence import report_store
from patchlab.labs.lab import Lab
from patchlab.records import runs
from tests.formats.freeze import ROOT
from tests.support.suites import TEST
from tests.support.user import Repository, here


@pytest.fixture(params=["format-1"])
def frozen(request, user):
    """Unpacks the archive as the user's own, and gives what the release answered."""
    with tarfile.open(Path(__file__).with_name(f"{request.param}.tar.xz")) as archive:
        archive.extractall(user.folder, filter="tar")
    records = [*user.state.rglob("*.json"), *user.state.rglob("alternates"), user.folder / "answers.json"]
    for path in records:
        path.write_text(path.read_text().replace(str(ROOT), str(user.folder)))
    for path in list(user.state.glob("trust/*.json")):
        folder = json.loads(path.read_text())["folder"]
        shutil.move(path, path.with_stem(hashlib.sha256(folder.encode()).hexdigest()))
    return json.loads((user.folder / "answers.json").read_text())


def within(old, new):
    """The part of a new answer that the old one had."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: within(old[key], value) for key, value in new.items() if key in old}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [within(*pair) for pair in zip(old, new, strict=True)]
    return new


def test_every_answer_is_as_it_was(user, frozen):
    for words, old in frozen["answers"]:
        new = json.loads(user.run(*words, "--json", code=None).out)
        if words[:2] == ["bench", "report"]:
            new["created"] = old["created"]
        assert within(old, new) == old, words
    assert user.run("patch", "unapplied").out == frozen["patch"]


def test_no_stored_field_is_dropped(user, frozen):
    readers = {
        "labs/*/lab.json": lambda lab: Lab(here(), lab).record,
        "labs/*/run.json": lambda lab: runs.load(here(), lab),
        "evidence/*/report.json": lambda report: report_store.find(here(), report),
    }
    paths = [(path, read) for pattern, read in readers.items() for path in user.state.glob(pattern)]
    assert len(paths) == 10
    for path, read in paths:
        old, new = json.loads(path.read_text()), json.loads(msgspec.json.encode(read(path.parent.name)))
        del old["format"]
        if old.get("sandbox"):
            old["sandbox"]["run"] = ""
        assert within(old, new) == old, path


def test_its_labs_go_on(user, frozen):
    project, library = Repository(user, user.folder / "project"), Repository(user, user.folder / "library")
    assert user.verify("--replay", frozen["report"])["verdict"] == "verified"
    user.run("apply", "unapplied", "--require-verified")
    assert (project.read("word.txt"), project.read("more.txt")) == ("right\n", "more\n")
    assert "only copies of notes.log, stash" in user.run("destroy", "unapplied", code=1).err

    user.run("apply", "applied", "--undo")
    assert library.read("a.txt") == "one\ntwo\nthree\n"
    assert user.json("inspect", "applied")["options"]["network"] == "open"
    # The variable is there only if the folder is still trusted.
    assert user.run("resume", "pair", "-p", "echo $TRUSTED; ls p/x l/y; cat p/more.txt").out == "yes\nl/y\np/x\nmore\n"
    user.run("apply", "pair", "--all")
    user.run("destroy", "pair")
    assert user.verify("accepted", TEST)["verdict"] == "verified"


def test_its_tasks_still_grade(user, frozen):
    run = user.bench("run", "tasks", "--agent=oracle")
    assert [one["failure_class"] for one in run["results"]] == [None]


def test_its_sessions_are_revisions(user, frozen):
    assert [(one["revision"], one["kind"]) for one in user.json("history", "unapplied")][:2] == [
        (0, "start"),
        (1, "session"),
    ]
    undo = user.json("rewind", "unapplied", 0)["previous"]
    assert user.run("patch", "unapplied").out == ""
    user.run("rewind", "unapplied", undo)
    assert user.run("patch", "unapplied").out == frozen["patch"]
