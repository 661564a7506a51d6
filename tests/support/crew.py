"""A scripted tool that plays every role of a run, and a project for it to work on."""

import json
import os
import signal
from pathlib import Path

from tests.support.suites import RUNNER, TEST
from tests.support.user import wait_until

FILES = {
    "run.sh": RUNNER,
    "word.txt": "wrong\n",
    "kept.txt": "kept\n",
    "tests/word": "grep -q right word.txt\n",
    "tests/kept": "grep -q kept kept.txt\n",
}
# Each role first runs the variable of its name, which may change `result`.
SCRIPT = """
case $PATCHLAB_ROLE in
    planner) result='{"summary": "Mend the word.", "steps": ["Edit word.txt"]}' ;;
    executor) result='{"status": "done", "summary": "Mended it."}' && echo right > word.txt ;;
    reviewer) result='{"decision": "accept"}' ;;
esac
hold() { echo holding; until [ -e /tmp/go ]; do sleep 0.1; done; }
eval "${!PATCHLAB_ROLE}"
[ -z "$result" ] || printf %s "$result" > $PATCHLAB_RESULT
"""
REJECT = """result='{"decision": "reject", "reasons": ["It needs a note."]}'"""


class Crew:
    def __init__(self, user):
        self.user, self.project = user, user.repository(files=FILES)
        self.add("scripted")

    def add(self, name, first="", more=""):
        self.user.add_tool(name, f"prompt_command: {json.dumps(['bash', '-c', first + SCRIPT, '{prompt}'])}\n{more}")

    def queue(self, *flags, task="Mend the word", tool="scripted", code=0, project=None, environment=None, **scripts):
        flags = [
            *([f"--tool={tool}"] if tool else []),
            *flags,
            *(f"--env={role}={one}" for role, one in scripts.items()),
        ]
        where = {"cwd": project or self.project, "environment": environment}
        return self.user.json("run", task, "--network=none", TEST, *flags, code=code, **where)

    def wait(self, lab, code=0):
        return self.user.json("runs", lab, "--wait", code=code)

    def record(self, lab):
        """Read with no command, since any would take up a run that has been cut off."""
        return json.loads((self.user.state / "labs" / lab / "run.json").read_text())

    def state(self, lab):
        return self.record(lab)["history"][-1]["state"]

    def await_hold(self, lab, state):
        wait_until(lambda: self.state(lab) == state and self.record(lab)["session"], 120)
        session = self.record(lab)["session"]
        wait_until(lambda: "holding" in self.user.podman("logs", f"patchlab-{lab}-{session}", check=False))

    def release(self, lab):
        self.user.podman("exec", f"patchlab-{lab}-{self.record(lab)['session']}", "touch", "/tmp/go", check=False)

    def kill_worker(self, lab):
        pid = int((self.user.state / "labs" / lab / "worker").read_text())
        os.killpg(pid, signal.SIGKILL)
        wait_until(lambda: not list(Path(f"/proc/{pid}").glob("fd/*")))

    def log(self, lab, session):
        return self.user.run("logs", lab, f"--session={session}").out

    def work(self, lab):
        return {one["path"] for one in self.user.json("diff", lab)}

    def leave(self):
        for ticket in sorted(self.user.state.glob("queue/0*"), reverse=True):
            self.user.run("cancel", ticket.name[-8:])
