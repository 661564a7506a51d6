"""Programs rely on the commands' JSON, so json_fields.txt lists every field and its type. Never change one of them."""

import json
from pathlib import Path

from tests.support import suites
from tests.support.crew import FILES, Crew

FROZEN = Path(__file__).with_name("json_fields.txt")


def answers(user):
    """Each command's name and its JSON, in one walk through all of them."""
    crew = Crew(user)
    project = crew.project

    def ask(*words, code=0):
        command = words[: 2 if words[0] == "bench" else 1]
        return " ".join(command), json.loads(
            user.run(*command, "--json", *words[len(command) :], code=code, cwd=project).out
        )

    script = "echo right > word.txt; echo note > ~/note; git ls-remote https://other.test/ || true"
    yield ask("create", "--tool=shell", "--name=one", "-p", script, "--verify", suites.TEST, "--env=A=b")
    yield ask("resume", "--no-interactive")
    yield ask("exec", "--", "sh", "-c", "git ls-remote https://other.test/; touch new")
    yield ask("wait")
    for name in ("list", "inspect", "network", "patch", "sync", "extract", "stop", "logs", "evidence", "fork"):
        yield ask(name)
    yield ask("diff", "--stat")
    yield from (ask("checkpoint", "one"), ask("history", "one"), ask("rewind", "one", "1"))
    project.git("clone", "--quiet", "--bare", ".", "../remote.git")
    project.git("remote", "add", "origin", "../remote.git")
    yield ask("publish", "one", "--dry-run")
    yield ask("apply", "one")
    yield ask("apply", "one", "--undo")
    yield ask("apply", ".", project.patch({"kept.txt": FILES["kept.txt"] * 2}), "--dry-run")
    yield ask("verify", "--sample")
    yield ask("destroy", "one", code=1)
    yield ask("gc", "--older-than=0", "--dry-run")
    yield ask("diff", "nowhere", code=1)
    yield ask("run", "Mend the word", "--tool=scripted", "--network=none", suites.TEST, "--name=two", "--wait")
    yield from (ask("runs"), ask("runs", "two"), ask("cancel", "two"))
    yield from (ask("list-tools"), ask("trust"), ask("doctor"), ask("build-image", "--tools=shell"), ask("init"))

    suites.mend(project, "word2")
    tasks = user.folder / "tasks"
    yield ask("bench", "mine", ".", "--out", tasks, suites.TEST)
    yield ask("bench", "run", tasks, "--agent=oracle")
    yield ask("bench", "add", tasks, "--issue", user.write("bug.md", "A bug"), "--base=nowhere", "--test=false", code=1)
    yield from (ask("bench", name, tasks) for name in ("list", "replay", "report", "validate"))
    yield from (ask("bench", "list", tasks, flag) for flag in ("--runs", "--rejected"))
    yield from (ask("bench", name, tasks, "project") for name in ("show", "context"))
    yield ask("bench", "export", tasks, "--format=swebench", "--out=../tasks.jsonl")
    yield ask("bench", "import", "../tasks.jsonl", "--out", tasks)


def fields(place, value):
    """A null may stand for any type, and a key that is a path or an id for any other."""
    if isinstance(value, dict):
        for key, one in value.items():
            yield from fields(f"{place}.{key if key.isidentifier() and len(key) < 30 else '*'}", one)
    elif isinstance(value, list):
        yield from (field for one in value for field in fields(f"{place}[]", one))
    kind = "number" if type(value) in (int, float) else type(value).__name__
    yield f"{place}: {kind}"


def test_the_json_has_the_frozen_fields_and_no_others(user):
    found = {
        field for name, value in answers(user) for field in fields(name, value) if not field.startswith("doctor[].fix")
    }
    assert sorted(found) == FROZEN.read_text().splitlines()
