import json

import pytest

from patchlab.repair.context import select_context
from patchlab.repair.job import Job
from patchlab.repair.retrieval.corpus import read_corpus
from patchlab.repair.retrieval.providers import rank
from patchlab.repair.retrieval.query import parse_query
from patchlab.repair.retrieval.symbols import outline_of
from patchlab.repair.workspace import Workspace

pytestmark = pytest.mark.pure

FILES = {
    "shop/talk.py": "# Checkout crashes: the basket total fails, with an error in the basket total at checkout.\n",
    "shop/till.py": "from shop.maths import spread\n\ndef ring_up(items):\n    return spread(items)\n",
    "shop/maths.py": "def spread(numbers):\n    return numbers[0]\n",
    "shop/other.py": "def unrelated():\n    pass\n",
    "tests/test_till.py": "# checkout basket total crashes error\n",
}
ISSUE = 'Checkout crashes on the basket total\n  File "/srv/shop/till.py", line 4, in ring_up\nIndexError'


@pytest.mark.parametrize(
    ("path", "text", "names"),
    [
        ("a.py", "class A:\n    def f(self): pass\n", ["A", "A.f"]),
        ("a.js", "class A { f() {} }\nconst g = () => 1;\n", ["A", "A.f", "g"]),
        ("a.ts", "interface I {}\nfunction f(x: number) {}\n", ["I", "f"]),
        ("a.tsx", "function F() { return <b/>; }\n", ["F"]),
        ("a.go", "package a\nfunc F() {}\n", ["F"]),
        ("a.rs", "struct S;\nfn f() {}\n", ["S", "f"]),
        ("A.java", "class A { void f() {} }\n", ["A", "A.f"]),
        ("a.rb", "class A\n  def f; end\nend\n", ["A", "A.f"]),
        ("a.php", "<?php function f() {}\n", ["f"]),
    ],
)
def test_symbols_are_found(path, text, names):
    assert [one.name for one in outline_of(path, text).symbols] == names


def test_each_provider_adds_to_the_last(user):
    corpus = read_corpus(Workspace(user.repository(files=FILES).path))
    found = {name: [one.path for one in rank(name, parse_query(ISSUE), corpus, 9)] for name in ("keyword", "hybrid")}
    assert (found["keyword"][0], found["hybrid"][0]) == ("shop/talk.py", "shop/till.py")
    assert "tests/test_till.py" not in found["keyword"]
    assert [one.path for one in rank("hybrid", parse_query("ring_up"), corpus, 9)] == ["shop/till.py"]
    assert [one.path for one in rank("graph", parse_query("ring_up"), corpus, 9)] == ["shop/till.py", "shop/maths.py"]


def test_pinned_symbols_come_first_and_long_files_are_cut_to_what_matters(user):
    long = "".join(f"def filler{number}():\n    pass\n" for number in range(200)) + "def ring_up():\n    pass\n"
    workspace = Workspace(user.repository(files=FILES | {"shop/till.py": long}).path)
    found = select_context(workspace, Job(context_paths=("shop/maths.py#spread",)), parse_query("`ring_up` fails"))
    assert [(one.path, one.symbol) for one in found[:2]] == [("shop/maths.py", "spread"), ("shop/till.py", "ring_up")]


def test_locate_and_eval_retrieval(repairs):
    project = repairs.project
    project.commit(FILES)
    assert json.loads(repairs("locate", "--issue-file=-", stdin=ISSUE.encode()).out)[0]["path"] == "shop/till.py"
    fix = {"instance_id": "a", "base_commit": project.git("rev-parse", "HEAD"), "patch": "--- a/shop/till.py\n"}
    project.git("rm", "-r", "shop")
    project.commit({"fixes.jsonl": "\ufeff" + json.dumps(fix | {"problem_statement": ISSUE}) + "\r\n"})
    figures = json.loads(repairs("eval-retrieval", "fixes.jsonl", "--json").out)
    assert {one["provider"]: one["ranks"]["a"] for one in figures} == {"keyword": 2, "hybrid": 1, "graph": 1}
