"""What a patch changes that a run can watch, and what is remembered of a run."""

from dataclasses import replace

import pytest

from patchlab.evidence.replies import Invocation, Reply
from patchlab.evidence.report import Command
from patchlab.evidence.results import Results
from patchlab.records.lab import Copy, Limits
from patchlab.sandbox.services import ServiceSpec
from patchlab.sandbox.spec import SandboxSpec
from patchlab.verify import baselines
from patchlab.verify.changed_functions import changed_functions
from patchlab.workspace.store import FILE, Entry
from patchlab.workspace.workspace_input import WorkspaceInput
from tests.support.user import here

pytestmark = pytest.mark.pure

CODE = '''"""Text."""
from os import sep
LIMIT = 1
def one(): return 1
class Box(Base):
    size = 1
    def open(self): return 2
'''


@pytest.mark.parametrize(
    ("old", "new", "found"),
    [
        ("return 1", "return 3", ["a.py:one"]),
        ("return 2", "return 3", ["a.py:Box.open"]),
        ("def one", "@cache\ndef one", ["a.py:one"]),
        ("sep\nLIMIT = 1\n", "sep, name\nimport re\nLIMIT = 1\nNEW = 2\ndef two(): pass\n", ["a.py:two"]),
        ("class Box", "class Bag:\n    n = 1\n    def shut(self): pass\nclass Box", ["a.py:Bag.shut"]),
        ("LIMIT = 1", "LIMIT = 2", []),
        ("LIMIT = 1", "LIMIT = 1\nLIMIT = 2", []),
        ("LIMIT = 1", "LIMIT = 1\nseed()", []),
        ("from os", "from ntpath", []),
        ("(Base)", "(Other)", []),
        ("size = 1", "size = 1\n    inherited = 2", []),
        ("def open", "def shut", []),
        ("LIMIT = 1", "LIMIT = ", []),
    ],
)
def test_only_a_change_that_lies_in_functions_can_be_watched(store, old, new, found):
    def tree(files):
        return store.edit(store.empty_tree, {p: Entry(FILE, store.write_blob(t.encode())) for p, t in files.items()})

    before, files = tree({"src/a.py": CODE}), {"src/a.py": CODE.replace(old, new), "README.md": "", "tests/data": ""}
    files["tests/test_b.py"] = "prepare()"
    assert changed_functions(store, before, [tree(files)]) == (found and [*found, "test_b.py:*"])
    assert changed_functions(store, before, [tree(files | {"src/table.json": ""})]) == []


def test_a_baseline_is_for_one_sandbox_command_and_day_and_gc_removes_it(user, monkeypatch):
    spec = SandboxSpec(name="a", owner="a", image="i", user="u", home="/h", workspace=WorkspaceInput("tree"))

    def file(command="test", **changes):
        return baselines.baseline_file(here(), replace(spec, **changes), [Command(command)])

    reply = Reply(1, invocations=[Invocation(results=Results({"a": "passed", "b": "failed"}))])
    file().save("12345678", reply)
    assert (found := file(name="b", owner="b").load()).passed == ["a"]
    mended = Reply(1, invocations=[Invocation(results=Results({"a": "passed", "b": "passed"}))])
    assert (found.agrees_with(reply), found.agrees_with(mended)) == (True, False)
    others = [{"command": "other"}, {"image": "j"}, {"workspace": WorkspaceInput("other")}, {"limits": Limits(1)}]
    others += [{"variables": {"A": "1"}}]
    others += [{"services": [ServiceSpec(name="s", title="s", image="s", environment={"A": n})]} for n in "12"]
    assert len({file(**one).path for one in [{}, *others]}) == len(others) + 1
    assert (file(network="open"), file(copies=[Copy("/a", "a")])) == (None, None)

    monkeypatch.setattr(baselines, "_today", lambda: "2001-01-01")
    assert file().load() is None
    monkeypatch.setattr(baselines, "_MAX_BYTES", 2**17)
    for one in others:
        file(**one).save("12345678", reply)
    assert len([*user.state.glob("cache/baseline-*")]) == 2
    user.run("gc", "--older-than=0")
    assert [*user.state.glob("cache/baseline-*")] == []
