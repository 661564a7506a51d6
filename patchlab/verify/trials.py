"""Running one command on every version of the tests, with reruns where flakiness could decide the verdict."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from msgspec import structs

from patchlab import events
from patchlab.context import Context
from patchlab.errors import name_some
from patchlab.evidence.changes import Comparison, compare
from patchlab.evidence.classes import Trial, by_exit_code, classify, combine
from patchlab.evidence.invocations import attempts_of, exit_code_of
from patchlab.evidence.random_ids import with_stable_ids
from patchlab.evidence.replies import Reply
from patchlab.evidence.report import Origin, Report, Run, Side
from patchlab.evidence.reruns import Tables, runs_due, should_reuse_files
from patchlab.evidence.results import Results
from patchlab.records.lab import now
from patchlab.verify import diagnoses
from patchlab.verify.excerpts import Excerpts
from patchlab.verify.options import VerifyOptions
from patchlab.verify.sandboxes import TestSandbox

SIDES: tuple[Side, Side] = ("before", "after")
_MAX_SHOWN = 200


def try_command(
    context: Context,
    report: Report,
    number: int,
    origins: Sequence[Origin],
    sandbox: Callable[[Origin, Side], TestSandbox],
    options: VerifyOptions,
    excerpts: Excerpts,
    *,
    known: bool,
) -> None:
    """Add all that one command shows to the report. `known` says that it names a runner that writes results."""
    command = report.commands[number]
    folder = command.folder if len({one.folder for one in report.commands}) > 1 else ""
    replies: dict[tuple[Origin, Side], list[Reply]] = {(origin, side): [] for origin in origins for side in SIDES}
    carried = dict.fromkeys(origins, 0)  # How many runs before the patch reused leftover files.

    def run(origin: Origin, side: Side, *, reuse_files: bool = False) -> None:
        attempt = len(replies[origin, side]) + 1
        context.emit(events.TestsStarted(command.text, side, origin, attempt, reuses_files=reuse_files))
        tests = sandbox(origin, side)
        started, reply = now(), tests.run(number, afresh=attempt > 1 and not reuse_files)
        tree, count = tests.spec.workspace.tree, len(reply.results.outcomes) if reply.results else None
        report.runs.append(
            Run(number, origin, side, attempt, tree, started, reply.seconds, exit_code_of(reply), count, reply.output)
        )
        if diagnosis := diagnoses.of_reply(reply, command, side, options.timeout):
            report.diagnoses += [] if reuse_files else [diagnosis]
            reply.exit_code = None  # So that the run does not count.
        replies[origin, side].append(reply)
        carried[origin] += reuse_files

    def classified(trials: Mapping[Origin, Trial]) -> tuple[Tables, Comparison]:
        name = _within(folder, command.text)
        tables: Tables = {
            origin: classify(trial, origin, number) if known else {name: by_exit_code(trial, name, origin, number)}
            for origin, trial in trials.items()
        }
        return tables, _compare(tables, trials, excerpts, options)

    due = list(replies)
    while due:
        for origin, side in due:
            run(origin, side)
        trials = _trials(replies, carried, folder)
        known = known or any(trial.has_results for trial in trials.values())
        tables, found = classified(trials)
        due = runs_due(trials, tables, found, options.reruns)
    # A test whose outcome depends on a leftover file looks stable while that file is removed.
    if keeping := [origin for origin in origins if any(one.cleared for one in replies[origin, "before"])]:
        while should_reuse_files(trials[keeping[0]], options.reruns):
            run(keeping[0], "before", reuse_files=True)
            trials = _trials(replies, carried, folder)
        tables, found = classified(trials)

    outdated = tables.get("original", {}).keys() - found.tests.keys()
    further = {name: test for name, test in tables.get("verifier", {}).items() if name not in outdated}
    report.tests += combine(found.tests, further).values()
    report.weakened += found.weakened[:100]
    for place, change in enumerate(found.changed):
        old, new = excerpts.shown(change.id, change.new_id) if place < _MAX_SHOWN else ("", "")
        report.changed_tests.append(structs.replace(change, old=old, new=new))
    if found.judged_by_copy:
        report.notes.append(
            "The original tests do not all load with the patch's code. These are not changed themselves, so they "
            f"count as they ran among the patch's tests: {name_some(found.judged_by_copy, 3)}."
        )
    report.notes += [
        f"{test.id} fails on both sides. {test.message.splitlines()[0]}"
        for test in found.tests.values()
        if (test.class_, test.before) == ("regression", "failed") and test.message
    ][:10]
    if now_skipped := [
        t.id for t in tables.get("original", {}).values() if (t.before, t.after) == ("failed", "skipped")
    ]:
        report.notes.append(f"These failed, and the patch's code has them skipped: {name_some(now_skipped, 3)}.")
    if known:
        superseded = found.changed and "patch" in trials and not trials["patch"].crashes_after
        report.diagnoses += diagnoses.of_trials(trials, command, may_crash="original" if superseded else None)
    else:
        report.notes.append(
            f"`{command.text}` wrote no results for single tests, so it is judged as one check, by its exit code."
        )
    first = trials[origins[0]]
    if known and not first.is_empty and all(one.exit_code and not one.results for one in first.before):
        report.notes.append(
            f"Without the patch, `{command.text}` fails before it reports any test, so all count as failing."
        )


def _trials(
    replies: Mapping[tuple[Origin, Side], list[Reply]], carried: Mapping[Origin, int], folder: str
) -> dict[Origin, Trial]:
    attempts = attempts_of([reply for some in replies.values() for reply in some])
    if folder:
        attempts = [replace(one, results=one.results and _all_within(folder, one.results)) for one in attempts]
    in_turn = iter(attempts)
    stable = with_stable_ids([[next(in_turn) for _ in some] for some in replies.values()])
    sides, trials = dict(zip(replies, stable, strict=True)), {}
    for origin, count in carried.items():
        before = sides[origin, "before"]
        trials[origin] = Trial(before[: len(before) - count], sides[origin, "after"], before[len(before) - count :])
    return trials


def _all_within(folder: str, results: Results) -> Results:
    return results.renamed({name: _within(folder, name) for name in results.outcomes})


def _within(folder: str, name: str) -> str:
    """A name that tells one project's test from another's."""
    return name if not folder or name.startswith((f"{folder}/", f"{folder}::")) else f"{folder}::{name}"


def _compare(tables: Tables, trials: Mapping[Origin, Trial], excerpts: Excerpts, options: VerifyOptions) -> Comparison:
    if "original" not in tables:
        return Comparison(tables["patch"])
    own: Origin = "patch" if "patch" in tables else "original"  # Code alone can remove a test, such as a doctest.
    pair = trials["original"], trials[own]
    return compare(tables["original"], tables[own], pair, excerpts, options.accept)
