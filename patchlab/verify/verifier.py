"""A second agent, which writes further tests."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import structs

from patchlab.errors import PatchlabError, name_some
from patchlab.evidence import report_store
from patchlab.evidence.redaction import redactor
from patchlab.evidence.report import Diagnosis, Report
from patchlab.labs.base_branch import project_files
from patchlab.labs.context_folder import add_context
from patchlab.planning.fallbacks import UNBUILT, added_hosts, key_variables, missing_keys, others_keys
from patchlab.planning.plan import Plan, make_plan
from patchlab.planning.request import GivenOptions, SessionRequest
from patchlab.planning.sandbox_setup import prepare_tool_spec
from patchlab.records.fallbacks import Fallback
from patchlab.sandbox.sandbox import Sandbox
from patchlab.tools.discovery import discover
from patchlab.tools.faults import INTERRUPTED, Fault, explained, last_line, provider_fault
from patchlab.tools.manifest import Manifest
from patchlab.tools.versions import tool_name
from patchlab.verify.excerpts import diff_start
from patchlab.verify.file_roles import split
from patchlab.verify.inheritance import verifiers_ports, verifiers_variables
from patchlab.verify.inputs import VerifyInput
from patchlab.workspace.patches import write_patch

_PROMPT = """\
You are checking somebody else's patch. The workspace holds the code as it was before the patch.
~/context/task.md says what the patch is meant to do, and ~/context/patch.diff is the patch.
Write new tests, in new files beside the project's own tests, that fail on this code and that pass once the task is
really done. Cover the cases that the patch might have missed. Change no other file.
Your tests will be run, without and with the patch, by: {commands}
"""
_HANDOVER = (
    "Another tool began this, and broke off. The tests that it wrote are in the workspace: check and finish them.\n"
)


@dataclass(frozen=True)
class Verifier:
    name: str
    plan: Plan
    hosts: list[str]  # Those that it may reach, and the first verifier may not.


@dataclass(frozen=True)
class _Ended:
    tree: str
    exit_code: int
    ending: str
    output: str


def plan_verifiers(inputs: VerifyInput, request: SessionRequest) -> list[Verifier]:
    """The verifier and then its fallbacks. All are checked before any is started."""
    names = [*dict.fromkeys([inputs.options.verifier or "", *inputs.options.fallbacks])]
    plans = [_plan(inputs, replace(request, is_fallback=bool(number)), name) for number, name in enumerate(names)]
    if plans[1:]:
        plans = [_without_others_keys(plan, [one.tool.manifest for one in plans]) for plan in plans]
    return [
        Verifier(name, plan, added_hosts(plans[0], plan) if plan.request.is_fallback else [])
        for name, plan in zip(names, plans, strict=True)
    ]


def _plan(inputs: VerifyInput, request: SessionRequest, name: str) -> Plan:
    """The verifier gets the lab's network, to reach its model, but not the lab's tool arguments or context."""
    options: GivenOptions = {**request.options, "tool": name, "tool_arguments": (), "timeout": inputs.options.timeout}
    options |= {"ports": (), "socket": False, "variables": (), "user_setup": False}
    variables = inputs.variables | inputs.keys
    if lab := inputs.lab:
        request = replace(request, projects=request.projects or project_files(inputs.store, lab))
        roots = [Path(one.root) for one in lab.top_level]
        places = [request.projects.place(root, roots) for root in roots] if request.projects else roots
        tool = discover(lab.context, places, name).choose(name)
        if tool.manifest.name != tool_name(lab.options.tool):
            kept = {*verifiers_variables(variables, tool, inputs.keys), *request.variables}
            if withheld := variables.keys() - kept:
                inputs.context.info(
                    "variables_withheld",
                    f"The verifier does not get these, unless you give them with -e: {name_some(withheld)}",
                )
            variables = {name: value for name, value in variables.items() if name in kept}
        options["host_ports"] = verifiers_ports(lab.context, lab.options.host_ports, tool, variables)
    request = replace(request, options=options, prompt=_PROMPT, variables=variables)
    return make_plan(inputs.context, request, lab.record if lab else None).with_read_only_binds()


def _without_others_keys(plan: Plan, manifests: Sequence[Manifest]) -> Plan:
    context, own, given = plan.context, plan.tool.manifest, plan.request.variables
    if plan.request.is_fallback:
        values = {name: value or context.environment.get(name, "") for name, value in given.items()}
        withheld = others_keys(context, own, manifests, values)
    else:
        withheld = {name for one in manifests for name in key_variables(one)} - key_variables(own)
    variables = {name: value for name, value in given.items() if name not in withheld}
    options = structs.replace(plan.options, variables=tuple(variables))
    return replace(plan, request=replace(plan.request, variables=variables), options=options)


def write_tests(inputs: VerifyInput, verifiers: Sequence[Verifier], report: Report) -> str | None:
    """The original tree with a verifier's tests in it, or None. A fallback goes on from the tests written so far."""
    context, before = inputs.context, inputs.patch.before
    tree, prompt = before, _PROMPT.format(commands="; ".join(one.text for one in report.commands))
    for number, verifier in enumerate(verifiers):
        context.info("verifier_started", f"Asking {verifier.plan.tool.manifest.name} for further tests")
        others, report.verifier = verifiers[number + 1 :], verifier.name
        try:
            ended = _run(inputs, verifier.plan, prompt + _HANDOVER * (tree != before), tree, number)
        except PatchlabError as error:
            if not (verifiers[1:] and error.code in UNBUILT):
                raise
            problem = f"could not be started: {error.message.removesuffix('.')}"
            fault: Fault | None = Fault("tool_failed", error.message)
        else:
            start, tree = tree, _only_tests(inputs, ended.tree, report)
            problem, fault = _judge(inputs, verifier.plan, ended, prompt, has_tests=tree != before, adds=tree != start)
            if not problem:
                return tree
        if not (fault and others):
            break
        fallback = Fallback(
            role="verifier",
            failed=verifier.name,
            tool=others[0].name,
            reason=fault.reason,
            detail=fault.detail,
            hosts=others[0].hosts,
        )
        report.fallbacks.append(fallback)
        context.warn("fallback", str(fallback))
    report.diagnoses.append(invalid_output(problem, fault.detail if fault and fault.is_providers else ""))
    if tree != before:
        report.verifier_diff = diff_start(inputs.store, before, tree)[0].decode(errors="replace")
        report.notes.append("The verifier's tests may be unfinished, so they did not run. The report shows them.")
    return None


def _only_tests(inputs: VerifyInput, tree: str, report: Report) -> str:
    parts = split(inputs.store, inputs.patch.before, tree, (), inputs.options.code)
    if ignored := [path for path, role in parts.roles.items() if role == "code"]:
        report.notes.append(
            f"The verifier's changes to these files are ignored, as they are not tests: {name_some(ignored)}."
        )
    return parts.claimed


def _judge(
    inputs: VerifyInput, plan: Plan, ended: _Ended, prompt: str, *, has_tests: bool, adds: bool
) -> tuple[str, Fault | None]:
    """What is wrong with a verifier's session, if anything, and the fault if a fallback may take over."""
    if adds and not ended.exit_code:
        return "", None
    context, problem = (
        inputs.context,
        f"ended with exit code {ended.exit_code}" if ended.exit_code else "wrote no tests",
    )
    redact = redactor([*context.environment.items(), *inputs.variables.items(), *inputs.keys.items()])
    printed = provider_fault(plan.tool.manifest, ended.output, f"{prompt}\n{inputs.options.task}", redact)
    certain = printed if printed and printed.is_certain else None
    if has_tests and not (ended.exit_code or certain):  # It found nothing to add to the tests that it took over.
        return "", None
    if ended.ending not in ("exited", "timeout") or (ended.ending == "exited" and ended.exit_code in INTERRUPTED):
        return problem, None
    if adds or ended.ending == "timeout":  # Its new tests are meant to fail here, and may hang.
        return problem, certain
    detail = f"It {problem}. {last_line(ended.output, redact)}".strip()
    own = Fault("tool_failed" if ended.exit_code else "no_result", detail)
    return problem, explained(own, printed, missing_keys(context, plan.tool, plan.request.variables))


def invalid_output(what: str, cause: str = "") -> Diagnosis:
    hint = "Read what it printed. Then run it again, say more with --task, or choose another --verifier."
    return Diagnosis("invalid_agent_output", f"The verifier {what}. {cause}".strip(), hint)


def _run(inputs: VerifyInput, plan: Plan, prompt: str, tree: str, number: int) -> _Ended:
    store, before, workspace = inputs.store, inputs.patch.before, inputs.workspace(tree)
    plan = replace(plan, request=replace(plan.request, prompt=prompt))
    name, owner = f"patchlab-verify-{inputs.id}-verifier{number or ''}", report_store.OWNER_PREFIX + inputs.id
    with store.scratch() as scratch:
        (folder := scratch / "context").mkdir()
        task = inputs.options.task or "No task was given: infer it from the patch.\n"
        (folder / "task.md").write_text(task, errors="replace")
        with (folder / "patch.diff").open("wb") as file:
            write_patch(store, before, inputs.patch.after, file)
        # Installs have the open network, so they see nothing that a failed verifier wrote.
        spec, _ = prepare_tool_spec(store, plan, inputs.workspace(before), name, owner, inputs.folder)
        if tree != before:
            spec = replace(spec, workspace=workspace)
        sandbox = Sandbox.create(store, spec, lambda payload: add_context(payload, store, folder, workspace.snapshots))
    try:
        sandbox.run(inputs.context.streams, stdin=False, timeout=inputs.options.timeout)
        inputs.context.cancellation.check()
        sandbox.kill()
        state = sandbox.state()
        output, result = sandbox.last_output() if state else "", sandbox.collect()
        ending = (result.word("ending") or "exited") if result and result.clean_exit else "killed"
        ending = "out_of_memory" if state and state.out_of_memory else ending
        return _Ended(result.tree if result else tree, state.exit_code if state else 125, ending, output)
    finally:
        sandbox.remove()
