"""Running one command on every version of the tests, and again where the outcome would count."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import reduce

from msgspec import structs

from patchlab.errors import name_some
from patchlab.evidence.classes import Attempt, Trial, by_exit_code, classify, combine, weakenings
from patchlab.evidence.report import Origin, Report, Run, Side, Test
from patchlab.records.lab import now
from patchlab.verify import diagnoses
from patchlab.verify.rigs import Rig
from patchlab.verify.terms import Terms

log = logging.getLogger(__name__)

SIDES: tuple[Side, Side] = ("before", "after")
_WHOSE = {"original": "the original tests", "patch": "the patch's tests", "verifier": "the verifier's tests"}

Tables = dict[Origin, dict[str, Test]]


def try_command(
    report: Report,
    number: int,
    origins: Sequence[Origin],
    rig: Callable[[Origin, Side], Rig],
    terms: Terms,
    *,
    known: bool,
) -> None:
    """Add all that one command shows to the report. `known` says that it names a runner that writes results."""
    command = report.commands[number]
    attempts: dict[tuple[Origin, Side], list[Attempt]] = {(origin, side): [] for origin in origins for side in SIDES}
    due, round_number = list(origins), 0
    while due:
        round_number += 1
        for origin in due:
            for side in SIDES:
                again = f", run {round_number}" * (round_number > 1)
                log.info("Running `%s` %s the patch, with %s%s", command.text, side, _WHOSE[origin], again)
                attempts[origin, side].append(
                    _attempt(report, number, origin, side, round_number, rig(origin, side), terms)
                )
        trials = {origin: Trial(attempts[origin, "before"], attempts[origin, "after"]) for origin in origins}
        known = known or any(trial.has_results for trial in trials.values())
        tables: Tables = {
            origin: classify(trial, origin, number)
            if known
            else {command.text: by_exit_code(trial, command.text, origin, number)}
            for origin, trial in trials.items()
        }
        due = [
            origin
            for origin in _in_doubt(tables)
            if len(trials[origin].after) <= terms.reruns and trials[origin].is_whole
        ]

    if command.folder and len({one.folder for one in report.commands}) > 1:
        tables = {origin: _within(command.folder, tests) for origin, tests in tables.items()}
    report.tests += reduce(combine, tables.values()).values()
    report.weakened += _weakened(tables)[:100]
    if dodged := [t.id for t in tables.get("original", {}).values() if (t.before, t.after) == ("failed", "skipped")]:
        report.notes.append(f"These failed, and the patch's code has them skipped: {name_some(dodged, 3)}.")
    if known:
        report.diagnoses += diagnoses.of_trials(trials, command)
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


def _attempt(report: Report, number: int, origin: Origin, side: Side, attempt: int, rig: Rig, terms: Terms) -> Attempt:
    started, reply = now(), rig.run(number, afresh=attempt > 1)
    reported = len(reply.results.outcomes) if reply.results else None
    report.runs.append(
        Run(number, origin, side, attempt, rig.tree, started, reply.seconds, reply.exit_code, reported, reply.output)
    )
    if diagnosis := diagnoses.of_reply(reply, report.commands[number], side, terms.timeout):
        report.diagnoses.append(diagnosis)
    return Attempt(None if diagnosis else reply.exit_code, reply.results)


def _within(folder: str, tests: Mapping[str, Test]) -> dict[str, Test]:
    """Names that tell one project's tests from another's."""
    names = (name if name.startswith(f"{folder}/") else f"{folder}::{name}" for name in tests)
    return {name: structs.replace(test, id=name) for name, test in zip(names, tests.values(), strict=True)}


def _weakened(tables: Mapping[Origin, dict[str, Test]]) -> list[str]:
    return list(weakenings(tables["original"], tables["patch"])) if {"original", "patch"} <= tables.keys() else []


def _in_doubt(tables: Tables) -> list[Origin]:
    """The versions in which chance could be deciding the verdict."""
    failing = {name for name, test in tables.get("original", {}).items() if test.after == "failed"}
    doubted: set[Origin] = {"original", "patch"} if _weakened(tables) else set()
    for origin, tests in tables.items():
        if any(
            t.class_ in ("regression", "fail_to_pass") or (t.after == "failed" and t.id not in failing)
            for t in tests.values()
        ):
            doubted.add(origin)
    return [origin for origin in tables if origin in doubted]
