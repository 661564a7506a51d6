"""A report to look at before verifying anything. Its runs are invented, and every page says so."""

from patchlab.evidence.classes import Attempt, Trial, classify
from patchlab.evidence.report import Command, File, Report, Run, Side
from patchlab.evidence.results import Outcome, Results
from patchlab.evidence.verdict import decide

_DIFF = """\
diff --git a/basket.py b/basket.py
--- a/basket.py
+++ b/basket.py
@@ -1,3 +1,3 @@
 def postage(total):
     \"\"\"Orders of 50 or more travel free.\"\"\"
-    return 0 if total > 50 else 4
+    return 0 if total >= 50 else 4
"""
_FAILURE = "def test_free_at_the_limit():\n>       assert postage(50) == 0\nE       assert 4 == 0"


def _results(side: Side, attempt: int) -> Results:
    outcomes: dict[str, Outcome] = {
        "test_basket.py::test_small_order": "passed",
        "test_basket.py::test_large_order": "passed",
        "test_basket.py::test_free_at_the_limit": "failed" if side == "before" else "passed",
        "test_basket.py::test_quote_in_time": "failed" if attempt == 2 else "passed",
        "test_basket.py::test_live_rates": "skipped",
    }
    return Results(outcomes, {"test_basket.py::test_free_at_the_limit": _FAILURE} if side == "before" else {})


def sample_report(evidence_id: str) -> Report:
    report = Report(id=evidence_id, title="Free postage at exactly 50", sample=True, diff=_DIFF)
    report.commands, report.files = [Command("python -m pytest")], [File("basket.py", "modified", "code")]
    attempts: dict[Side, list[Attempt]] = {"before": [], "after": []}
    for number in (1, 2, 3):
        for side, made in attempts.items():
            results = _results(side, number)
            made.append(Attempt(exit_code := int("failed" in results.outcomes.values()), results))
            output = "".join(f"{name} {outcome.upper()}\n" for name, outcome in results.outcomes.items())
            report.runs.append(Run(0, "original", side, number, "", report.created, 0, exit_code, 5, output))
    report.tests = list(classify(Trial(attempts["before"], attempts["after"]), "original", 0).values())
    report.verdict, report.reason = decide(report)
    return report
