import json
import shutil

import pytest

from patchlab.repair.context import select_context
from patchlab.repair.job import Job
from patchlab.repair.retrieval.corpus import read_corpus
from patchlab.repair.retrieval.history import History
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


def ranked(folder, issue, provider="hybrid", commit="HEAD"):
    workspace = Workspace(folder)
    found = rank(provider, parse_query(issue), read_corpus(workspace), History(workspace, commit), 9)
    return [one.path for one in found]


def test_each_provider_adds_to_the_last(user):
    folder = user.repository(files=FILES).path
    found = {name: ranked(folder, ISSUE, name) for name in ("keyword", "hybrid")}
    assert (found["keyword"][0], found["hybrid"][0]) == ("shop/talk.py", "shop/till.py")
    assert "tests/test_till.py" not in found["keyword"]
    assert ranked(folder, "ring_up") == ["shop/till.py"]
    assert ranked(folder, "ring_up", "graph") == ["shop/till.py", "shop/maths.py"]


def test_a_file_is_found_by_the_messages_of_the_commits_that_changed_it(user):
    project, issue = user.repository(files=FILES), "Refunds lose a penny"
    project.commit({"shop/caf\xe9 b.py": "A = 1\n"}, "Round refunds\n\ncommit abc\nA penny was lost.")
    project.commit({f"shop/many{number}.py": "" for number in range(21)}, "Refunds lose a penny")
    assert ranked(project.path, issue) == ["shop/caf\xe9 b.py"]
    assert ranked(project.path / "shop", issue) == ["caf\xe9 b.py"]
    assert ranked(project.path, issue, commit="HEAD~2") == []


def test_files_are_ranked_where_there_is_no_history(user):
    project = user.repository(files=FILES, commit=False)
    assert ranked(project.path, ISSUE)[0] == "shop/till.py"
    shutil.rmtree(project / ".git")
    assert ranked(project.path, ISSUE)[0] == "shop/till.py"


@pytest.mark.parametrize(
    ("issue", "wrong", "right"),
    [
        ("Basket totals are wrong", "total = basket\n", "basket_total = 1\n"),
        ("Broken\nI expected a voucher", "expected = 1\n", "voucher = 1\n"),
    ],
)
def test_neighbouring_words_count_more_and_the_usual_words_of_issues_less(user, issue, wrong, right):
    assert ranked(user.repository(files={"a.py": wrong, "b.py": right}).path, issue)[0] == "b.py"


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
