"""A second agent, which writes further tests."""

from dataclasses import replace
from pathlib import Path

from patchlab.errors import name_some
from patchlab.evidence import report_store
from patchlab.evidence.report import Diagnosis, Report
from patchlab.labs.base_branch import project_files
from patchlab.labs.context_folder import add_context
from patchlab.planning.plan import Plan, make_plan
from patchlab.planning.request import GivenOptions, SessionRequest
from patchlab.planning.sandbox_setup import prepare_tool_spec
from patchlab.sandbox.sandbox import Sandbox
from patchlab.tools.discovery import discover
from patchlab.tools.versions import tool_name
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


def plan_verifier(inputs: VerifyInput, request: SessionRequest) -> Plan:
    """The verifier gets the lab's network, to reach its model, but not the lab's tool arguments or context."""
    name = inputs.options.verifier or ""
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


def write_tests(inputs: VerifyInput, plan: Plan, report: Report) -> str | None:
    """The original tree with the verifier's tests in it, or None if it wrote none."""
    inputs.context.info("verifier_started", f"Asking {plan.tool.manifest.name} for further tests")
    tree, exit_code = _run(inputs, plan, _PROMPT.format(commands="; ".join(one.text for one in report.commands)))
    parts = split(inputs.store, inputs.patch.before, tree, (), inputs.options.code)
    if ignored := [path for path, role in parts.roles.items() if role == "code"]:
        report.notes.append(
            f"The verifier's changes to these files are ignored, as they are not tests: {name_some(ignored)}."
        )
    if exit_code or parts.claimed == inputs.patch.before:
        report.diagnoses.append(invalid_output(f"ended with exit code {exit_code}" if exit_code else "wrote no tests"))
        return None
    return parts.claimed


def invalid_output(what: str) -> Diagnosis:
    hint = "Read what it printed. Then run it again, say more with --task, or choose another --verifier."
    return Diagnosis("invalid_agent_output", f"The verifier {what}.", hint)


def _run(inputs: VerifyInput, plan: Plan, prompt: str) -> tuple[str, int]:
    store, before, workspace = inputs.store, inputs.patch.before, inputs.workspace(inputs.patch.before)
    plan = replace(plan, request=replace(plan.request, prompt=prompt))
    name, owner = f"patchlab-verify-{inputs.id}-verifier", report_store.OWNER_PREFIX + inputs.id
    with store.scratch() as scratch:
        (folder := scratch / "context").mkdir()
        task = inputs.options.task or "No task was given: infer it from the patch.\n"
        (folder / "task.md").write_text(task, errors="replace")
        with (folder / "patch.diff").open("wb") as file:
            write_patch(store, before, inputs.patch.after, file)
        spec, _ = prepare_tool_spec(store, plan, workspace, name, owner, inputs.folder)
        sandbox = Sandbox.create(store, spec, lambda payload: add_context(payload, store, folder, workspace.snapshots))
    try:
        sandbox.run(inputs.context.streams, stdin=False, timeout=inputs.options.timeout)
        inputs.context.cancellation.check()
        sandbox.kill()
        state, result = sandbox.state(), sandbox.collect()
        return result.tree if result else before, state.exit_code if state else 125
    finally:
        sandbox.remove()
