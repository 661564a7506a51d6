"""Verifying a patch, from the request to the saved report."""

import shutil
from collections.abc import Callable, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec import structs

from patchlab.context import Context
from patchlab.errors import PatchlabError, name_some
from patchlab.evidence import report_store
from patchlab.evidence.changes import matches
from patchlab.evidence.redaction import redacted, redactor
from patchlab.evidence.report import Command, Diagnosis, File, Origin, Report, Role
from patchlab.evidence.verdict import decide
from patchlab.labs.lab import Lab
from patchlab.labs.review import status
from patchlab.planning.project_setup import ProjectSetup, detect_needs, set_up_project
from patchlab.planning.request import SessionRequest, StartingPoint
from patchlab.records.storage import write_record
from patchlab.verify import verifier
from patchlab.verify.branches import locate_branch, with_base_settings
from patchlab.verify.commands import CommandInfo, read_command, with_new_scripts
from patchlab.verify.excerpts import diff_start
from patchlab.verify.execution import run_commands
from patchlab.verify.file_roles import split
from patchlab.verify.inputs import VerifyInput, of_branch, of_lab, of_patch_file, of_replay
from patchlab.verify.options import FORMAT, Replay, VerifyOptions
from patchlab.workspace.paths import below, join, matcher
from patchlab.workspace.scanner import scan
from patchlab.workspace.store import as_edits


def verify_lab(lab: Lab, options: VerifyOptions, request: SessionRequest) -> Report:
    options = structs.replace(options, scope=options.scope or lab.options.scope)
    return _verify(lab.context, lambda new_id: of_lab(lab.context, new_id, lab, options, request), request)


def verify_patch_file(context: Context, file: Path, options: VerifyOptions, request: SessionRequest) -> Report:
    return _verify(context, lambda new_id: of_patch_file(context, new_id, file, options, request), request)


def verify_branch(
    context: Context, point: StartingPoint, base: str | None, options: VerifyOptions, request: SessionRequest
) -> Report:
    branch = locate_branch(context, request, point, base)
    request = replace(request, options={**request.options, "pull_request": point.pull_request})
    request = with_base_settings(context, request, branch)
    return _verify(context, lambda new_id: of_branch(context, new_id, branch, options, request), request)


def replay(context: Context, reference: str, accept: tuple[str, ...], request: SessionRequest) -> Report:
    earlier = report_store.find(context, reference).id
    return _verify(context, lambda new_id: of_replay(context, new_id, earlier, accept, request), request, earlier)


def _verify(
    context: Context, set_up: Callable[[str], VerifyInput], request: SessionRequest, replay_of: str | None = None
) -> Report:
    with report_store.new_report_folder(context) as evidence_id:
        variables = [*context.environment.items()]
        try:
            inputs = set_up(evidence_id)
            variables += (inputs.variables | inputs.keys).items()
            variables += inputs.plan.project_files.variables.items()
            asked = inputs.options.verifier and not replay_of
            report = _run_verification(inputs, verifier.plan_verifiers(inputs, request) if asked else [])
        except BaseException as error:
            if not (isinstance(error, PatchlabError) and error.code == "patch_does_not_apply"):
                shutil.rmtree(report_store.folder_of(context, evidence_id))
                raise
            report = Report(id=evidence_id, title="A patch that does not apply")
            report.diagnoses.append(Diagnosis("patch_does_not_apply", error.message, error.hint))
        report.replay_of, report.diagnoses = replay_of, list(dict.fromkeys(report.diagnoses))
        report.verdict, report.reason = decide(report)
        report = redacted(report, redactor(variables, _secrets_in(context, report)))
        report_store.save(context, report)
    return report


def _secrets_in(context: Context, report: Report) -> list[str]:
    texts = {report.task, report.diff, report.verifier_diff, *(run.output for run in report.runs)}
    texts |= {*(test.message for test in report.tests), *(one.old + one.new for one in report.changed_tests)}
    return [*scan(context, "report", "\n".join(texts), doubtful=False, private_keys=False)]


def _run_verification(inputs: VerifyInput, verifiers: list[verifier.Verifier]) -> Report:
    store, patch, options = inputs.store, inputs.patch, inputs.options
    report = Report(
        id=inputs.id,
        title=patch.title,
        lab=patch.lab,
        repositories=patch.repositories,
        task=options.task,
        verifier=options.verifier,
        network=inputs.plan.options.network,
        notes=[*patch.notes],
        scope=[*options.scope],
        accept=[*options.accept],
        trees={"before": patch.before, "after": patch.after},
    )
    if inputs.context.delegated_folders and options.tests:
        report.delegated = True
        report.notes.append("A model chose the commands, so `apply --require-verified` and `publish` ignore this.")
    setup = set_up_project(store, inputs.plan, inputs.workspace(patch.before), inputs.variables)
    report.commands, infos = _commands(inputs, setup)
    scripts, texts = {path for one in infos for path in one.scripts}, [t for one in infos for t in one.texts]
    parts = split(store, patch.before, patch.after, scripts, options.code, texts)
    _describe_patch(inputs, report, parts.roles)
    if verifiers and report.commands:
        patch = structs.replace(patch, challenged=verifier.write_tests(inputs, verifiers, report))
        options = structs.replace(options, verifier=report.verifier)
    elif options.verifier and not patch.challenged and report.commands:
        report.diagnoses.append(verifier.invalid_output("gave no tests when it was asked"))

    versions: dict[Origin, tuple[str, str]] = {"original": (patch.before, parts.judged)}
    if parts.claimed != patch.before or any(one.from_patch for one in infos):
        versions["patch"] = (parts.claimed, patch.after)
    if patch.challenged:
        written = split(store, patch.before, patch.challenged, (), options.code, texts).roles
        edits = as_edits(c for c in store.changes(patch.before, patch.challenged) if written[c.path] != "both")
        versions["verifier"] = (store.edit(patch.before, edits), store.edit(parts.judged, edits))
        report.verifier_diff = _diff(inputs, patch.before, versions["verifier"][0])
    if report.commands:
        run_commands(inputs, report, setup, versions, infos)
    else:
        report.diagnoses.append(Diagnosis("no_tests", "No test command was detected.", "Give one with --test."))
    if patch.challenged and not report.diagnoses and _adds_no_test(report):
        report.diagnoses.append(verifier.invalid_output("wrote no test that the commands run"))
    if report.weakened and (run := [f.path for f in report.files if f.path in scripts and f.role == "runner"]):
        report.notes.append(
            f"The command runs {name_some(run, 3)}. If that is the code under test, name it with --code."
        )
    report.accepted = [one.id for one in report.changed_tests if one.accepted]
    report.notes += [
        f"--accept {pattern} has no effect. {_why_unmatched(pattern, report)}"
        for pattern in options.accept
        if not any(matches(pattern, one) for one in report.changed_tests)
    ]

    sources = [(str(source.host.root), source.mount) for source in inputs.plan.sources]
    stored = Replay(
        options, patch, sources, inputs.plan.options, inputs.plan.chosen_limits, [*inputs.plan.installed_packages]
    )
    write_record(inputs.folder / "replay.json", stored, FORMAT)
    return report


def _commands(inputs: VerifyInput, setup: ProjectSetup) -> tuple[list[Command], list[CommandInfo]]:
    """The given commands, or else those detected in the original, or else those detected with the patch."""
    store, patch, mounts = inputs.store, inputs.patch, [source.mount.at for source in inputs.plan.sources]
    found = [(text, mounts[0] if len(mounts) == 1 else "") for text in inputs.options.tests] or setup.tests
    commands = [
        Command(*one) for one in found or detect_needs(store, patch.after, mounts, inputs.plan.project_files).tests
    ]
    if not found:
        return commands, [replace(read_command(store, patch.after, one), is_new=True) for one in commands]
    infos = [read_command(store, patch.before, one) for one in commands]
    return commands, [with_new_scripts(store, patch.before, patch.after, one) for one in infos]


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


def _describe_patch(inputs: VerifyInput, report: Report, roles: Mapping[str, Role]) -> None:
    patch, in_scope = inputs.patch, matcher(inputs.options.scope or ["*"])
    mounts = [mount for snapshot in inputs.snapshots for mount in snapshot.mounts]
    for change in inputs.store.changes(patch.before, patch.after):
        names = [change.path, *(join(m.prefix, rest) for m in mounts if (rest := below(change.path, m.at)))]
        report.files.append(File(change.path, status(change), roles[change.path], any(map(in_scope, names))))
    report.files += [File(path, "unseen", "code", in_scope=False) for path in patch.unseen]
    report.diff = _diff(inputs, patch.before, patch.after)
    if patch.unseen:
        report.notes.append(
            f"These lie outside the source or are withheld, so cannot be tested: {name_some(patch.unseen)}."
        )
    if not report.files:
        report.notes.append("The patch changes nothing.")
    if changed := [f.path for f in report.files if f.role == "runner" or (f.role != "code" and f.status != "added")]:
        report.notes.append(
            f"The patch changes tests or their runner, so the originals run too, if they can: {name_some(changed)}."
        )


def _diff(inputs: VerifyInput, old: str, new: str) -> str:
    start, more = diff_start(inputs.store, "--find-renames", old, new)
    if more:
        start = start.rpartition(b"\n")[0] + b"\nThe rest of the diff, past 1 MiB, is left out.\n"
    return start.decode(errors="replace")
