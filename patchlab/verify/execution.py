"""Opening a verification's sandboxes, and running its commands in them."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from patchlab.errors import name_some
from patchlab.evidence import report_store
from patchlab.evidence.report import Diagnosis, Origin, Report, Side
from patchlab.evidence.reruns import Varied
from patchlab.planning.project_setup import ProjectSetup, detect_needs, set_up_project
from patchlab.planning.sandbox_setup import with_cached_checkout, with_dependencies
from patchlab.planning.specs import base_spec, spec_for_tests
from patchlab.sandbox.checkout_cache import refill_cache
from patchlab.sandbox.spec import SandboxSpec
from patchlab.verify.command_runs import SIDES
from patchlab.verify.commands import CommandInfo
from patchlab.verify.dependencies import outdated
from patchlab.verify.excerpts import Excerpts
from patchlab.verify.inputs import VerifyInput
from patchlab.verify.sandboxes import TestSandbox
from patchlab.verify.shortcuts import Shortcuts, StartAgain, Version, plan_shortcuts
from patchlab.verify.trials import try_command
from patchlab.verify.unchecked_tests import add_unchecked

# For each version of the tests, the trees before and after.
Versions = Mapping[Origin, tuple[str, str]]


def run_commands(
    inputs: VerifyInput, report: Report, original: ProjectSetup, versions: Versions, infos: list[CommandInfo]
) -> None:
    patched, options = _patched_setup(inputs, report, original), inputs.options
    specs = {"before": _spec(inputs, report, original, "before")}
    specs["after"] = specs["before"] if patched is original else _spec(inputs, report, patched, "after")
    report.images = {side: specs[side].image for side in SIDES}
    excerpts = Excerpts(
        inputs.store, inputs.patch.before, inputs.patch.after, {one.path: one.role for one in report.files}
    )
    by_version = {
        (origin, side): with_cached_checkout(
            inputs.store,
            inputs.plan,
            replace(specs[side], name=f"{specs[side].name}-{origin}-{side}", workspace=inputs.workspace(tree)),
        )
        for origin, trees in versions.items()
        for side, tree in zip(SIDES, trees, strict=True)
    }
    start = copy.deepcopy(report)

    def try_commands(shortcuts: Sequence[Shortcuts], varied: Mapping[int, Varied]) -> None:
        without_originals = {}
        with _sandboxes(inputs, report, by_version) as opened:
            for number, info in enumerate(infos):
                origins = [origin for origin in versions if origin == "patch" or not info.from_patch]
                ran_originals = try_command(
                    inputs.context,
                    report,
                    number,
                    origins,
                    opened,
                    options,
                    excerpts,
                    known=info.names_runner,
                    shortcuts=shortcuts[number],
                    varied=varied.get(number, {}),
                )
                if not ran_originals:
                    without_originals[number] = info
        if without_originals and "patch" in versions:
            add_unchecked(inputs, report, excerpts, without_originals)

    try:
        try_commands(plan_shortcuts(inputs, report, by_version), {})
    except StartAgain as doubt:
        # A command may depend on what an earlier one left, so all start again.
        note = f"{doubt.reason} So all was run again in new sandboxes, one at a time and with all tests."
        inputs.context.info("verifying_again", note)
        for name in Report.__struct_fields__:
            setattr(report, name, getattr(start, name))
        report.notes.append(note)
        varied = {doubt.command: doubt.varied}
    else:
        varied = {}
    if varied:
        try_commands([Shortcuts()] * len(infos), varied)
    refill_cache(inputs.context, by_version["original", "before"].cache_request)


@contextmanager
def _sandboxes(
    inputs: VerifyInput, report: Report, specs: Mapping[Version, SandboxSpec]
) -> Iterator[Callable[[Origin, Side], TestSandbox]]:
    """They open and close side by side. The function waits for one to be open."""
    timeout, reruns = inputs.options.timeout, inputs.options.reruns
    sandboxes = {key: TestSandbox(inputs.store, spec, report.commands, timeout, reruns) for key, spec in specs.items()}
    with ExitStack() as stack:
        stack.callback(_close, [*sandboxes.values()])
        pool = stack.enter_context(ThreadPoolExecutor(len(sandboxes)))
        opening = {key: pool.submit(sandbox.open) for key, sandbox in sandboxes.items()}

        def opened(origin: Origin, side: Side) -> TestSandbox:
            opening[origin, side].result()
            return sandboxes[origin, side]

        yield opened
        for future in opening.values():
            future.result()


def _close(sandboxes: list[TestSandbox]) -> None:
    with ThreadPoolExecutor(len(sandboxes)) as pool:
        list(pool.map(TestSandbox.close, sandboxes))


def _patched_setup(inputs: VerifyInput, report: Report, original: ProjectSetup) -> ProjectSetup:
    """An install runs the patch's code with the network, and could alter the runner, so it must be asked for."""
    if inputs.options.patched_dependencies:
        report.notes.append(
            "The patched side has the dependencies that the patch names, which could affect the runner."
        )
        return set_up_project(inputs.store, inputs.plan, inputs.workspace(inputs.patch.after), inputs.variables)
    locks = {path for step in original.installation.steps for path in step.locks if not path.endswith(".gitignore")}
    changed = [file.path for file in report.files if file.path in locks or file.path.rpartition("/")[0] in locks]
    # A project's own recipe installs from files that no step names.
    if (changed or original.own_image) and (names := _outdated_dependencies(inputs)):
        message = f"The patch removes or changes dependencies, but was tested with the original's: {name_some(names)}."
        hint = "Pass --patched-dependencies to install the patch's. That runs their install scripts with the network."
        report.diagnoses.append(Diagnosis("changed_dependencies", message, hint))
    elif changed:
        report.notes.append(
            f"The patch changes {name_some(changed)}, but both sides have the original's dependencies. "
            "If it needs others, pass --patched-dependencies."
        )
    return original


def _outdated_dependencies(inputs: VerifyInput) -> list[str]:
    trees, mounts = (inputs.patch.before, inputs.patch.after), [source.mount.at for source in inputs.plan.sources]
    before, after = (detect_needs(inputs.store, tree, mounts, inputs.plan.project_files).projects for tree in trees)
    return outdated(inputs.store, trees, before, after)


def _spec(inputs: VerifyInput, report: Report, setup: ProjectSetup, side: Side) -> SandboxSpec:
    """For one side's sandboxes, with the dependencies installed."""
    plan, workspace = inputs.plan, inputs.workspace(inputs.patch.before if side == "before" else inputs.patch.after)
    spec = base_spec(plan, workspace, setup, f"patchlab-verify-{inputs.id}", report_store.OWNER_PREFIX + inputs.id)
    log_file = inputs.folder / f"install-{side}.log"
    variables = setup.variables | inputs.variables
    spec, installed = with_dependencies(inputs.store, plan, spec, setup, variables, log_file)
    if not (installed and setup.complete):
        read = f"Read {log_file.name} in the report's folder" if not installed else "Read the warning that was printed"
        hint = f"{read}. If the tests do not need them, pass --no-install, or use ignore_detected in .patchlab.json."
        report.diagnoses.append(Diagnosis("failed_dependencies", "Not all that the project needs was installed.", hint))
    # With this, a runner that has reported its failures lets the command go on: see runners/record.sh.
    return spec_for_tests(spec, plan, variables | {"PATCHLAB_KEEP_GOING": "1"})
