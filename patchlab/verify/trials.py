"""Running one command on every version of the tests, with reruns where flakiness could decide the verdict."""

from collections.abc import Callable, Mapping, Sequence

from msgspec import structs

from patchlab.context import Context
from patchlab.errors import name_some
from patchlab.evidence.changes import Comparison, compare
from patchlab.evidence.classes import Trial, by_exit_code, classify, combine
from patchlab.evidence.report import Origin, Report, Side
from patchlab.evidence.reruns import Tables, Varied, runs_due, should_reuse_files
from patchlab.verify import diagnoses
from patchlab.verify.command_runs import CommandRuns, within
from patchlab.verify.excerpts import MAX_SHOWN, Excerpts
from patchlab.verify.options import VerifyOptions
from patchlab.verify.sandboxes import TestSandbox
from patchlab.verify.shortcuts import Shortcuts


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
    shortcuts: Shortcuts,
    varied: Varied,
) -> bool:
    """Add all that one command shows to the report, and return whether it ran any original test.

    `known` says that it names a runner that writes results.
    """
    command = report.commands[number]
    folder = command.folder if len({one.folder for one in report.commands}) > 1 else ""
    runs = CommandRuns(context, report, number, folder, origins, sandbox, options, shortcuts)

    def classified(trials: Mapping[Origin, Trial]) -> tuple[Tables, Comparison]:
        name = within(folder, command.text)
        tables: Tables = {
            origin: classify(trial, origin, number) if known else {name: by_exit_code(trial, name, origin, number)}
            for origin, trial in trials.items()
        }
        return tables, _compare(tables, trials, excerpts, options)

    due = runs.sides
    while due:
        trials = runs.run(due)
        known = known or any(trial.has_results for trial in trials.values())
        due = runs_due(trials, *classified(trials), options.reruns, varied)
    runs.confirm()
    # A test whose outcome depends on a leftover file looks stable while that file is removed.
    if keeping := [origin for origin in origins if runs.left_files(origin)]:
        while should_reuse_files(trials[keeping[0]], options.reruns):
            trials = runs.run_on_leftovers(keeping[0])
    runs.finish()
    tables, found = classified(trials)

    outdated = tables.get("original", {}).keys() - found.tests.keys()
    further = {name: test for name, test in tables.get("verifier", {}).items() if name not in outdated}
    report.tests += combine(found.tests, further).values()
    report.weakened += found.weakened[:100]
    for place, change in enumerate(found.changed):
        old, new = excerpts.shown(change.id, change.new_id) if place < MAX_SHOWN else ("", "")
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
    if found.dropped:
        report.notes.append(f"The patch removes these tests, although they still pass: {name_some(found.dropped, 5)}.")
    if known:
        superseded = found.changed and "patch" in trials and not trials["patch"].crashes_after
        report.diagnoses += diagnoses.of_trials(trials, command, may_crash="original" if superseded else None)
    else:
        report.notes.append(
            f"`{command.text}` wrote no results for single tests, so it is judged as one check, by its exit code."
        )
        if not found.weakened and {test.class_ for test in found.tests.values()} == {"still_failing"}:
            *_, last = (run for run in report.runs if (run.command, run.side) == (number, "after"))
            report.notes += diagnoses.why_it_fails(command, last.output, report.network)
    first = trials[origins[0]]
    if known and not first.is_empty and all(one.exit_code and not one.results for one in first.before):
        report.notes.append(
            f"Without the patch, `{command.text}` fails before it reports any test, so all count as failing."
        )
        if skipped := [test.id for test in found.tests.values() if test.after == "skipped"]:
            report.notes.append(f"Nothing shows whether the patch is why these are skipped: {name_some(skipped, 5)}.")
    return bool(tables.get("original"))


def _compare(tables: Tables, trials: Mapping[Origin, Trial], excerpts: Excerpts, options: VerifyOptions) -> Comparison:
    if "original" not in tables:
        return Comparison(tables["patch"])
    own: Origin = "patch" if "patch" in tables else "original"  # Code alone can remove a test, such as a doctest.
    pair = trials["original"], trials[own]
    return compare(tables["original"], tables[own], pair, excerpts, options.accept)
