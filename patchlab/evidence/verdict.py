"""Deciding a report's verdict."""

from patchlab.errors import counted, name_some
from patchlab.evidence.classes import EXIT_CODE
from patchlab.evidence.report import Report, Test, Verdict


def decide(report: Report) -> tuple[Verdict, str]:
    """The first verdict that applies, and why."""
    counts = report.counts
    if outside := [file.path for file in report.files if not file.in_scope]:
        return "out_of_scope", f"The patch touches files outside its scope: {name_some(outside)}."
    if counts["regression"]:
        return "regression", _what_broke([test for test in report.tests if test.class_ == "regression"])
    if report.weakened:
        changed = [file.path for file in report.files if file.role != "code"]
        return "tampered", f"The patch hides failures by its changes to {name_some(changed)}."
    if report.diagnoses:
        return "inconclusive", report.diagnoses[0].message
    failing = [test for test in report.tests if test.after == "failed" and test.class_ != "updated"]
    failing = [test for test in failing if (test.class_, test.origin) != ("flaky", "original")]
    if new := [test.id for test in failing if test.origin != "original" or test.before != "failed"]:
        return "unproven", f"New tests fail with the patch: {name_some(new, 3)}."
    if any(test.id == EXIT_CODE for test in failing):
        return "unproven", "The test command fails with the patch, although none of its tests does."
    if waiting := [one.id for one in report.unaccepted]:
        return "tests_changed", (
            f"The patch changes what {counted(len(waiting), 'test')} {'expect' if waiting[1:] else 'expects'}: "
            f"{name_some(waiting, 3)}. If that is meant, verify again with --accept."
        )
    # Removing a test that already failed proves nothing.
    shown = [t for t in report.tests if t.class_ == "updated" and "passed" in (t.before, t.after)]
    if not (counts["fail_to_pass"] or shown):
        return "unproven", "No test fails before the patch and passes after it."
    proof = [f"{counted(counts['fail_to_pass'], 'test')} went from failing to passing"] * bool(counts["fail_to_pass"])
    if counts["updated"]:
        accepted = f"{counted(counts['updated'], 'test')} changed as the user accepted"
        return "verified", f"{', '.join([*proof, accepted])}, and no other broke."
    return "verified", f"{proof[0]}, and none broke."


def _what_broke(tests: list[Test]) -> str:
    partly = " in whole or in part" * any(test.before == "failed" for test in tests)
    always = " always" * any(test.after == "mixed" for test in tests)
    return f"{counted(len(tests), 'test')} passed{partly} before the patch, and not{always} after it."
