"""A project with a bug, and `patchlab-repair` run on it with no sandbox."""

import json
import sys

RIGHT = "def mean(values):\n    return sum(values) / len(values)\n\n\ndef top(values):\n    return max(values)\n"
WRONG = RIGHT.replace("/ len", "* len")
TESTS = """import unittest

from stats import mean, top


class Stats(unittest.TestCase):
    def test_mean(self):
        self.assertEqual([mean([1, 2, 6]), mean([4, 5])], [3, 4.5])

    def test_top(self):
        self.assertEqual(top([1, 2]), 2)
"""
FILES = {"stats.py": WRONG, "test_stats.py": TESTS, ".gitignore": "__pycache__\n.pytest_cache\n"}
UNITTEST = f"{sys.executable} -m unittest"
PYTEST = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest"
ISSUE = "The mean is far too large"
FIX = {"path": "stats.py", "old": "* len", "new": "/ len"}


class Repairs:
    def __init__(self, user, files=None):
        self.user, self.project, self.home = user, user.repository(files=FILES | (files or {})), user.home / ".repair"

    def __call__(self, *arguments, **keywords):
        command = [sys.executable, "-m", "patchlab.repair"]
        return self.user.run(*arguments, command=command, cwd=self.project, **keywords)

    def repair(self, *flags, **keywords):
        flags = ["--unsandboxed", "--json", f"--issue={ISSUE}", f"--test-command={UNITTEST}", *flags]
        done = self("repair", *flags, code=None, **keywords)
        report = json.loads(done.out)
        assert done.returncode == (not report["repaired"]) and report["failure_class"] != "internal", report
        return report

    def chat(self, script, *flags, **keywords):
        (self.user.folder / "script").write_text(script)
        flags = ["--unsandboxed", f"--script={self.user.folder / 'script'}", f"--test-command={UNITTEST}", *flags]
        return self("chat", *flags, **keywords)

    def events(self, report, kind):
        lines = (self.home / "runs" / report["id"] / "trace.jsonl").read_text().splitlines()
        return [event for event in map(json.loads, lines) if event["kind"] == kind]
