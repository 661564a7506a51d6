"""From a case to its rigs and their runs."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace

from patchlab.errors import name_some
from patchlab.evidence import shelf
from patchlab.evidence.report import Diagnosis, Origin, Report, Side
from patchlab.labs.checkouts import filling_afterwards
from patchlab.labs.environment import Environment, needs_of, prepare_environment
from patchlab.labs.outfit import bare_request, describe_sandbox, with_dependencies
from patchlab.records.lab import Sandbox
from patchlab.verify.cases import Case
from patchlab.verify.commands import Reading
from patchlab.verify.dependencies import outdated
from patchlab.verify.excerpts import Excerpts
from patchlab.verify.rigs import Rig
from patchlab.verify.trials import SIDES, try_command

# For each version of the tests, the trees before and after.
Versions = Mapping[Origin, tuple[str, str]]


def examine(case: Case, report: Report, original: Environment, versions: Versions, readings: list[Reading]) -> None:
    environments: dict[Side, Environment] = {"before": original, "after": _patched_environment(case, report, original)}
    sandboxes = {"before": _outfit(case, report, original, "before")}
    same = environments["after"] is original
    sandboxes["after"] = sandboxes["before"] if same else _outfit(case, report, environments["after"], "after")
    report.images = {side: sandboxes[side].image for side in SIDES}
    excerpts = Excerpts(case.store, case.patch.before, case.patch.after, {one.path: one.role for one in report.files})
    # A runner that has reported its failures then lets the command go on: see runners/record.sh.
    going_on = replace(case, variables=case.variables | {"PATCHLAB_KEEP_GOING": "1"})
    rigs = {
        (origin, side): Rig(going_on, environments[side], sandboxes[side], f"{origin}-{side}", tree)
        for origin, trees in versions.items()
        for side, tree in zip(SIDES, trees, strict=True)
    }
    # The rigs open and close side by side, but only one runs tests at a time, so that none slows another.
    with ExitStack() as stack:
        stack.callback(_close, list(rigs.values()))
        pool = stack.enter_context(ThreadPoolExecutor(len(rigs)))
        opening = {key: pool.submit(rig.open, report.commands) for key, rig in rigs.items()}

        def opened(origin: Origin, side: Side) -> Rig:
            opening[origin, side].result()
            return rigs[origin, side]

        for number, reading in enumerate(readings):
            origins = [origin for origin in versions if origin == "patch" or not reading.from_patch]
            try_command(report, number, origins, opened, case.terms, excerpts, known=reading.names_runner)
        jobs = [future.result() for future in opening.values()]
    with filling_afterwards(jobs[0]):
        pass


def _close(rigs: list[Rig]) -> None:
    with ThreadPoolExecutor(len(rigs)) as pool:
        list(pool.map(Rig.close, rigs))


def _patched_environment(case: Case, report: Report, original: Environment) -> Environment:
    """An install runs the patch's code with the network, and could alter the runner, so it must be asked for."""
    if case.terms.patched_dependencies:
        report.notes.append(
            "The patched side has the dependencies that the patch names, which could affect the runner."
        )
        return prepare_environment(case.store, case.plan, case.at(case.patch.after))
    locks = {path for step in original.installation.steps for path in step.locks if not path.endswith(".gitignore")}
    changed = [file.path for file in report.files if file.path in locks or file.path.rpartition("/")[0] in locks]
    # A project's own recipe installs from files that no step names.
    if (changed or original.own_image) and (names := _outdated_dependencies(case)):
        message = f"The patch removes or changes dependencies, but was tested with the original's: {name_some(names)}."
        hint = "Pass --patched-dependencies to install the patch's. That runs their install scripts with the network."
        report.diagnoses.append(Diagnosis("changed_dependencies", message, hint))
    elif changed:
        report.notes.append(
            f"The patch changes {name_some(changed)}, but both sides have the original's dependencies. "
            "If it needs others, pass --patched-dependencies."
        )
    return original


def _outdated_dependencies(case: Case) -> list[str]:
    trees, mounts = (case.patch.before, case.patch.after), [source.mount.at for source in case.plan.sources]
    before, after = (needs_of(case.store, tree, mounts, case.plan.requirements).projects for tree in trees)
    return outdated(case.store, trees, before, after)


def _outfit(case: Case, report: Report, environment: Environment, side: Side) -> Sandbox:
    """The pattern for one side's sandboxes, with the dependencies installed."""
    fresh = case.at(case.patch.before if side == "before" else case.patch.after)
    sandbox = describe_sandbox(case.store, case.plan, fresh, environment, f"patchlab-verify-{case.id}")
    request = bare_request(case.plan, sandbox, environment, shelf.OWNER_PREFIX + case.id)
    log_file, variables = shelf.folder_of(case.id) / f"install-{side}.log", environment.variables | case.variables
    sandbox.image, whole = with_dependencies(case.store, case.plan, sandbox, request, environment, variables, log_file)
    if not (whole and environment.complete):
        look = f"Read {log_file.name} in the report's folder" if not whole else "Read the warning that was printed"
        hint = f"{look}. If the tests do not need them, pass --no-install, or use ignore_detected in .patchlab.json."
        report.diagnoses.append(Diagnosis("failed_dependencies", "Not all that the project needs was installed.", hint))
    return sandbox
