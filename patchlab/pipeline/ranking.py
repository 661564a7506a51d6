"""Which of several runs of one task did best."""

from collections.abc import Iterable

from patchlab.records.runs import Run

_VERDICTS = ("verified", "tests_changed", "unproven", "inconclusive", "out_of_scope", "tampered", "regression")


def best_first(runs: Iterable[Run]) -> list[Run]:
    def rank(run: Run) -> tuple[int, ...]:
        found = run.evidence
        merit = (_VERDICTS.index(found.verdict), -found.mended, not found.lines) if found else (len(_VERDICTS), 0, 0)
        return (run.state != "succeeded", *merit, run.is_over, len(run.attempts), found.lines if found else 0)

    return sorted(runs, key=rank)
