"""Verifying a patch, from the order to the saved report."""

import os
import shutil
from collections.abc import Callable, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec import structs

from patchlab.engine.connection import load_client_meanwhile
from patchlab.errors import PatchlabError, name_some
from patchlab.evidence import shelf
from patchlab.evidence.changes import matches
from patchlab.evidence.redaction import redacted, redactor
from patchlab.evidence.report import Command, Diagnosis, File, Origin, Report, Role
from patchlab.evidence.verdict import decide
from patchlab.labs.environment import Environment, needs_of, prepare_environment
from patchlab.labs.plan import Confirm, Order, Plan
from patchlab.labs.review import status
from patchlab.records.storage import write_record
from patchlab.verify import cases, verifier
from patchlab.verify.cases import Case
from patchlab.verify.commands import Reading, read_command
from patchlab.verify.examination import examine
from patchlab.verify.roles import split
from patchlab.verify.terms import FORMAT, Replay, Terms
from patchlab.workspace.paths import below, join, matcher
from patchlab.workspace.scanner import scan
from patchlab.workspace.store import as_edits

_DIFF_BYTES = 2**20


def verify_lab(lab_id: str, terms: Terms, order: Order, confirm: Confirm) -> Report:
    return _verify(lambda name: cases.of_lab(name, lab_id, terms, order, confirm), order, confirm)


def verify_patch_file(file: Path, terms: Terms, order: Order, confirm: Confirm) -> Report:
    return _verify(lambda name: cases.of_patch_file(name, file, terms, order, confirm), order, confirm)


def replay(reference: str, accept: tuple[str, ...], order: Order, confirm: Confirm) -> Report:
    earlier = shelf.find(reference).id
    return _verify(lambda name: cases.of_replay(name, earlier, accept, order, confirm), order, confirm, earlier)


def _verify(set_up: Callable[[str], Case], order: Order, confirm: Confirm, replay_of: str | None = None) -> Report:
    load_client_meanwhile()
    with shelf.gathering() as evidence_id:
        variables = [*os.environ.items()]
        try:
            case = set_up(evidence_id)
            variables += (case.variables | case.keys).items()
            variables += case.plan.requirements.variables.items()
            asked = case.terms.verifier and not replay_of
            report = _gather(case, verifier.plan_verifier(case, order, confirm) if asked else None)
        except BaseException as error:
            if not (isinstance(error, PatchlabError) and error.code == "patch_does_not_apply"):
                shutil.rmtree(shelf.folder_of(evidence_id))
                raise
            report = Report(id=evidence_id, title="A patch that does not apply")
            report.diagnoses.append(Diagnosis("patch_does_not_apply", error.message, error.hint))
        report.replay_of, report.diagnoses = replay_of, list(dict.fromkeys(report.diagnoses))
        report.verdict, report.reason = decide(report)
        report = redacted(report, redactor(variables, _secrets_in(report)))
        shelf.save(report)
    return report


def _secrets_in(report: Report) -> list[str]:
    texts = {report.task, report.diff, report.verifier_diff, *(run.output for run in report.runs)}
    texts |= {*(test.message for test in report.tests), *(one.old + one.new for one in report.changed_tests)}
    return [*scan("report", "\n".join(texts), doubtful=False, private_keys=False)]


def _gather(case: Case, verifier_plan: Plan | None) -> Report:
    store, patch, terms = case.store, case.patch, case.terms
    report = Report(
        id=case.id,
        title=patch.title,
        lab=patch.lab,
        repositories=patch.repositories,
        task=terms.task,
        verifier=terms.verifier,
        network=case.plan.options.network,
        scope=[*terms.scope],
        accept=[*terms.accept],
        trees={"before": patch.before, "after": patch.after},
    )
    environment = prepare_environment(store, case.plan, case.at(patch.before))
    report.commands, readings = _commands(case, environment)
    scripts, texts = {path for one in readings for path in one.scripts}, [t for one in readings for t in one.texts]
    parts = split(store, patch.before, patch.after, scripts, terms.code, texts)
    _describe_patch(case, report, parts.roles)
    if verifier_plan and report.commands:
        patch = structs.replace(patch, challenged=verifier.challenge(case, verifier_plan, report))
    elif terms.verifier and not patch.challenged and report.commands:
        report.diagnoses.append(verifier.invalid_output("gave no tests when it was asked"))

    versions: dict[Origin, tuple[str, str]] = {"original": (patch.before, parts.judged)}
    if parts.claimed != patch.before or any(one.from_patch for one in readings):
        versions["patch"] = (parts.claimed, patch.after)
    if patch.challenged:
        written = split(store, patch.before, patch.challenged, (), terms.code, texts).roles
        edits = as_edits(c for c in store.changes(patch.before, patch.challenged) if written[c.path] != "both")
        versions["verifier"] = (store.edit(patch.before, edits), store.edit(parts.judged, edits))
        report.verifier_diff = _diff(case, patch.before, versions["verifier"][0])
    if report.commands:
        examine(case, report, environment, versions, readings)
    else:
        report.diagnoses.append(Diagnosis("no_tests", "No test command was detected.", "Give one with --test."))
    if patch.challenged and not report.diagnoses and _adds_no_test(report):
        report.diagnoses.append(verifier.invalid_output("wrote no test that the commands run"))
    report.accepted = [one.id for one in report.changed_tests if one.accepted]
    report.notes += [
        f"--accept {pattern} has no effect. {_why_unmatched(pattern, report)}"
        for pattern in terms.accept
        if not any(matches(pattern, one) for one in report.changed_tests)
    ]

    sources = [(str(source.host.root), source.mount) for source in case.plan.sources]
    record = Replay(terms, patch, sources, case.plan.options, case.plan.chosen_limits)
    write_record(shelf.folder_of(case.id) / "replay.json", record, FORMAT)
    return report


def _commands(case: Case, environment: Environment) -> tuple[list[Command], list[Reading]]:
    """Those given, else those that the original has, else those that come with the patch."""
    store, patch, mounts = case.store, case.patch, [source.mount.at for source in case.plan.sources]
    found = [(text, mounts[0] if len(mounts) == 1 else "") for text in case.terms.tests] or environment.tests
    commands = [Command(*one) for one in found or needs_of(store, patch.after, mounts, case.plan.requirements).tests]
    added = {change.path for change in store.changes(patch.before, patch.after) if not change.old}
    readings = [read_command(store, patch.before if found else patch.after, command) for command in commands]
    return commands, [replace(one, from_patch=not found or bool(one.scripts & added)) for one in readings]


def _why_unmatched(pattern: str, report: Report) -> str:
    if any(test.id == pattern and test.class_ == "regression" for test in report.tests):
        return (
            "To excuse that test, the patch must remove it, or rewrite it to fail without the patch and pass with it."
        )
    if any(one.kind == "repaired" and fnmatchcase(one.id, pattern) for one in report.changed_tests):
        return "A repaired test must be named by its whole id."
    if report.changed_tests:
        return f"It matches none of the changed tests: {name_some([one.id for one in report.changed_tests], 5)}."
    return "The patch updates or removes no test that fails with it."


def _adds_no_test(report: Report) -> bool:
    by_exit_code = any(run.tests is None for run in report.runs)
    return not by_exit_code and all(test.origin != "verifier" for test in report.tests)


def _describe_patch(case: Case, report: Report, roles: Mapping[str, Role]) -> None:
    patch, in_scope = case.patch, matcher(case.terms.scope or ["*"])
    mounts = [mount for snapshot in case.snapshots for mount in snapshot.mounts]
    for change in case.store.changes(patch.before, patch.after):
        names = [change.path, *(join(m.prefix, rest) for m in mounts if (rest := below(change.path, m.at)))]
        report.files.append(File(change.path, status(change), roles[change.path], any(map(in_scope, names))))
    report.files += [File(path, "unseen", "code", in_scope=False) for path in patch.unseen]
    report.diff = _diff(case, patch.before, patch.after)
    if patch.unseen:
        report.notes.append(
            f"These lie outside the source or are withheld, so cannot be tested: {name_some(patch.unseen)}."
        )
    if not report.files:
        report.notes.append("The patch changes nothing.")
    if changed := [f.path for f in report.files if f.role == "runner" or (f.role != "code" and f.status != "added")]:
        report.notes.append(
            f"The patch changes tests or their runner, so it is judged by the originals too: {name_some(changed)}."
        )


def _diff(case: Case, old: str, new: str) -> str:
    with case.store.git.stream("diff-tree", "-r", "--patch", "--find-renames", old, new) as stream:
        start, more = stream.read(_DIFF_BYTES), sum(map(len, iter(lambda: stream.read(2**20), b"")))
    if more:
        start = start.rpartition(b"\n")[0] + b"\nThe rest of the diff, past 1 MiB, is left out.\n"
    return start.decode(errors="replace")
