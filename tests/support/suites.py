"""Small histories to mine, and suites that are mined from them once for all the tests."""

import fcntl
import json
import shutil

from tests.support.user import Repository

# A runner that needs nothing installed. Each file in tests/ is a shell script, and one test.
RUNNER = """
for test in tests/*; do
    sh $test && fault= || fault='<failure>It failed.</failure>'
    echo "<testcase name='$test'>$fault</testcase>"
done | sed -e '1i <testsuite>' -e '$a </testsuite>' > $PATCHLAB_RESULTS/all.xml
"""
TEST = "--test=sh run.sh"
WORDS = ("one", "two", "three")
# An agent that mends the word which its prompt names.
MEND = 'word=$(echo "$PATCHLAB_PROMPT" | sed -n "s/^# Mend //p"); echo right > $word.txt'


def mend(project, word, message=None):
    project.commit(
        {f"{word}.txt": "right\n", f"tests/{word}": f"grep -q right {word}.txt\n"}, message or f"Mend {word}"
    )
    return project.git("rev-parse", "HEAD")


def wrong_words(user, words=WORDS):
    files = {f"{word}.txt": "wrong\n" for word in words}
    return user.repository(files=files | {"run.sh": RUNNER, "tests/kept": "test -e kept\n", "kept": ""})


def shared(user, name, mine):
    """The user's own copies of `tasks` and `project`, which `mine` makes for the first test that asks."""
    kept = user.engine / f"suite-{name}"
    with (user.engine / f"suite-{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not kept.exists():
            mine()
            for folder in ("project", "tasks"):
                shutil.move(user.folder / folder, kept.with_suffix(".part") / folder)
            kept.with_suffix(".part").rename(kept)
    shutil.copytree(kept, user.folder, symlinks=True, dirs_exist_ok=True)
    return Tasks(user)


class Tasks:
    """The suite in the user's folder `tasks`."""

    def __init__(self, user):
        self.user, self.path, self.project = user, user.folder / "tasks", Repository(user, user.folder / "project")
        records = [json.loads(path.read_text()) for path in self.path.glob("tasks/*/task.json")]
        self.ids = {record["title"].split()[-1]: record["id"] for record in records}

    def __call__(self, command, *flags, **keywords):
        return self.user.bench(command, self.path, *flags, **keywords)

    def folder(self, word):
        return self.path / "tasks" / self.ids[word]

    def run(self, agent, *flags, **keywords):
        return self("run", f"--agent={agent}", "--network=none", *flags, **keywords)

    def attempt(self, word, agent, *flags, **keywords):
        """One attempt's whole result, with the agent's `log` and its `patch`."""
        run = self.run(agent, f"--task={self.ids[word]}", *flags, **keywords)
        folder = self.path / "runs" / run["run"] / "attempts" / self.ids[word] / "1"
        texts = {name: folder / file for name, file in (("log", "agent.log"), ("patch", "work.patch"))}
        texts = {name: path.read_text() for name, path in texts.items() if path.exists()}
        return json.loads((folder / "result.json").read_text()) | texts

    def classes(self, run):
        words = {task: word for word, task in self.ids.items()}
        return sorted((words[one["task"]], one["attempt"], one["failure_class"] or "solved") for one in run["results"])
