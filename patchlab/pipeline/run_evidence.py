"""What the tests say of a run's work."""

from collections.abc import Iterator

from patchlab.errors import name_some
from patchlab.evidence.report import Report
from patchlab.labs.review import file_changes, work_ranges
from patchlab.pipeline.stages import StageRunner
from patchlab.records.runs import Run, RunEvidence
from patchlab.verify.options import VerifyOptions
from patchlab.verify.verification import verify_lab

_MAX_OBJECTIONS = 20


def gather_evidence(run: Run, stages: StageRunner) -> RunEvidence:
    lab, options = stages.lab, VerifyOptions(task=run.task, timeout=run.parts["reviewer"].timeout)
    report = verify_lab(lab, options, stages.request_for_tests())
    failing = [test.id for test in report.tests if test.class_ == "still_failing"]
    removed = [one.id for one in report.changed_tests if one.kind == "removed"]
    return RunEvidence(
        report.id,
        report.verdict,
        report.reason + (f" Failing both before and after: {name_some(failing, 3)}." if failing else ""),
        mended=sum(test.class_ == "fail_to_pass" and test.origin == "original" for test in report.tests),
        lines=sum(sum(one.lines or ()) for one in file_changes(lab, work_ranges(lab), count_lines=True)),
        objections=[*_objections(report, set(removed))][:_MAX_OBJECTIONS],
        removed=removed,
    )


def _objections(report: Report, removed: set[str]) -> Iterator[str]:
    if not report.files:
        yield "The work changes no file."
    if outside := [one.path for one in report.files if not one.in_scope and one.status != "unseen"]:
        yield f"The work may change only {name_some(report.scope)}, and it changes {name_some(outside)}."
    for test in report.tests:
        if test.class_ == "regression" and test.id not in removed:
            yield f"{test.id} passed before the change, and after it: {test.after}.\n{test.message[:500]}".strip()
    # Work that makes the tests hang would otherwise be merely inconclusive.
    if any((test.before, test.after) == ("passed", "unknown") for test in report.tests):
        yield f"Tests that passed before the change no longer finish. {report.reason}"
    yield from (line for line in report.weakened if line.rpartition(" fails with the patch, ")[0] not in removed)
