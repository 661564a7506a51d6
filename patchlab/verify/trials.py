"""Running one command on every version of the tests, and again where the outcome would count."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from msgspec import structs

from patchlab.errors import name_some
from patchlab.evidence.changes import Comparison, compare
from patchlab.evidence.classes import Trial, by_exit_code, classify, combine
from patchlab.evidence.invocations import attempts_of, exit_code_of
from patchlab.evidence.replies import Reply
from patchlab.evidence.report import Origin, Report, Run, Side, Test
from patchlab.evidence.results import Results
from patchlab.records.lab import now
from patchlab.verify import diagnoses
from patchlab.verify.excerpts import Excerpts
from patchlab.verify.rigs import Rig
from patchlab.verify.terms import Terms

log = logging.getLogger(__name__)

SIDES: tuple[Side, Side] = ("before", "after")
_WHOSE = {"original": "the original tests", "patch": "the patch's tests", "verifier": "the verifier's tests"}
_MOST_SHOWN = 200

Tables = dict[Origin, dict[str, Test]]


def try_command(
    report: Report,
    number: int,
    origins: Sequence[Origin],
    rig: Callable[[Origin, Side], Rig],
    terms: Terms,
    excerpts: Excerpts,
    *,
    known: bool,
) -> None:
    """Add all that one command shows to the report. `known` says that it names a runner that writes results."""
    command = report.commands[number]
    folder = command.folder if len({one.folder for one in report.commands}) > 1 else ""
    replies: dict[tuple[Origin, Side], list[Reply]] = {(origin, side): [] for origin in origins for side in SIDES}
    due = list(origins)
    while due:
        for origin in due:
            for side in SIDES:
                attempt = len(replies[origin, side]) + 1
                again = f", run {attempt}" * (attempt > 1)
                log.info("Running `%s` %s the patch, with %s%s", command.text, side, _WHOSE[origin], again)
                replies[origin, side].append(_run(report, number, origin, side, attempt, rig(origin, side), terms))
        trials = _trials(replies, folder)
        known = known or any(trial.has_results for trial in trials.values())
        tables: Tables = {
            origin: classify(trial, origin, number)
            if known
            else {(name := _within(folder, command.text)): by_exit_code(trial, name, origin, number)}
            for origin, trial in trials.items()
        }
        found = _compare(tables, trials, excerpts, terms)
        due = [
            origin
            for origin, patience in _in_doubt(tables, found).items()
            if len(trials[origin].after) <= terms.reruns * patience and trials[origin].is_whole
        ]

    outdated = tables.get("original", {}).keys() - found.tests.keys()
    further = {name: test for name, test in tables.get("verifier", {}).items() if name not in outdated}
    report.tests += combine(found.tests, further).values()
    report.weakened += found.weakened[:100]
    for place, change in enumerate(found.changed):
        old, new = excerpts.shown(change.id, change.new_id) if place < _MOST_SHOWN else ("", "")
        report.changed_tests.append(structs.replace(change, old=old, new=new))
    if found.vouched:
        report.notes.append(
            "The original tests do not all load with the patch's code. These are not changed themselves, so they "
            f"count as they ran among the patch's tests: {name_some(found.vouched, 3)}."
        )
    if dodged := [t.id for t in tables.get("original", {}).values() if (t.before, t.after) == ("failed", "skipped")]:
        report.notes.append(f"These failed, and the patch's code has them skipped: {name_some(dodged, 3)}.")
    if known:
        superseded = found.changed and "patch" in trials and not trials["patch"].crashes_after
        report.diagnoses += diagnoses.of_trials(trials, command, may_crash="original" if superseded else None)
    else:
        report.notes.append(
            f"`{command.text}` wrote no results for single tests, so it is judged as one check, by its exit code."
        )
    if (
        known
        and not trials[origins[0]].is_empty
        and all(one.exit_code and not one.results for one in trials[origins[0]].before)
    ):
        report.notes.append(
            f"Without the patch, `{command.text}` fails before it reports any test, so all count as failing."
        )


def _run(report: Report, number: int, origin: Origin, side: Side, attempt: int, rig: Rig, terms: Terms) -> Reply:
    """The reply has no exit code if it cannot count."""
    started, reply = now(), rig.run(number, afresh=attempt > 1)
    reported, exit_code = len(reply.results.outcomes) if reply.results else None, exit_code_of(reply)
    report.runs.append(
        Run(number, origin, side, attempt, rig.tree, started, reply.seconds, exit_code, reported, reply.output)
    )
    if diagnosis := diagnoses.of_reply(reply, report.commands[number], side, terms.timeout):
        report.diagnoses.append(diagnosis)
        reply.exit_code = None
    return reply


def _trials(replies: Mapping[tuple[Origin, Side], list[Reply]], folder: str) -> dict[Origin, Trial]:
    attempts = attempts_of([reply for some in replies.values() for reply in some])
    if folder:
        attempts = [replace(one, results=one.results and _all_within(folder, one.results)) for one in attempts]
    in_turn = iter(attempts)
    sides = {key: [next(in_turn) for _ in some] for key, some in replies.items()}
    return {origin: Trial(sides[origin, "before"], sides[origin, "after"]) for origin, _ in replies}


def _all_within(folder: str, results: Results) -> Results:
    renamed = Results()
    renamed.include(results, {name: _within(folder, name) for name in results.outcomes})
    return renamed


def _within(folder: str, name: str) -> str:
    """A name that tells one project's test from another's."""
    return name if not folder or name.startswith((f"{folder}/", f"{folder}::")) else f"{folder}::{name}"


def _compare(tables: Tables, trials: Mapping[Origin, Trial], excerpts: Excerpts, terms: Terms) -> Comparison:
    if "original" not in tables:
        return Comparison(tables["patch"])
    own: Origin = "patch" if "patch" in tables else "original"  # Code alone can remove a test, such as a doctest.
    pair = trials["original"], trials[own]
    return compare(tables["original"], tables[own], pair, excerpts, terms.accept)


def _in_doubt(tables: Tables, found: Comparison) -> dict[Origin, int]:
    """The versions in which chance could be deciding the verdict, and how many times the usual reruns each may have."""
    originals = tables.get("original", {})
    failing = {name for name, test in originals.items() if test.after == "failed"}
    doubted: dict[Origin, int] = {"original": 1, "patch": 1} if found.changed or found.weakened else {}
    for origin, tests in tables.items():
        if any(
            t.class_ in ("regression", "fail_to_pass") or (t.after == "failed" and t.id not in failing)
            for t in tests.values()
        ):
            doubted[origin] = 1
        if any(t.after == "failed" and t.id in originals and t.id not in failing for t in tests.values()):
            doubted["original"] = 1
    # Another version cannot take back a regression, but where it finds that test flaky, the original looks further.
    flaky = {name for tests in tables.values() for name, test in tests.items() if test.class_ == "flaky"}
    if any(originals[name].class_ == "regression" for name in flaky & originals.keys()):
        doubted["original"] = 3
    return {origin: doubted[origin] for origin in tables if origin in doubted}
