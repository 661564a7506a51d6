"""A second agent, which writes further tests."""

import logging
import subprocess
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from patchlab.engine import containers, streams
from patchlab.errors import name_some
from patchlab.evidence.report import Diagnosis, Report
from patchlab.labs.base_branch import project_files
from patchlab.labs.launch import prepare_sandbox
from patchlab.labs.passing import hand_back, passing_lab
from patchlab.labs.plan import Confirm, Order, Plan, make_plan
from patchlab.sandbox import lifecycle
from patchlab.tools.discovery import discover
from patchlab.verify.cases import Case
from patchlab.verify.inheritance import verifiers_ports, verifiers_variables
from patchlab.verify.roles import split
from patchlab.workspace.patches import write_patch

log = logging.getLogger(__name__)

_PROMPT = """\
You are checking somebody else's patch. The workspace holds the code as it was before the patch.
~/context/task.md says what the patch is meant to do, and ~/context/patch.diff is the patch.
Write new tests, in new files beside the project's own tests, that fail on this code and that pass once the task is
really done. Cover the cases that the patch might have missed. Change no other file.
Your tests will be run, without and with the patch, by: {commands}
"""


def plan_verifier(case: Case, order: Order, confirm: Confirm) -> Plan:
    """It has the lab's network, since it must reach its model, and none of the builder's arguments or context."""
    options = {**order.options, "tool": case.terms.verifier, "tool_arguments": (), "timeout": case.terms.timeout}
    options |= {"history": 0, "ports": (), "socket": False, "variables": ()}
    variables = case.variables | case.keys
    if lab := case.lab:
        tool = discover([Path(one.root) for one in lab.tops], case.terms.verifier).choose(case.terms.verifier)
        if tool.manifest.name != lab.options.tool:
            kept = {*verifiers_variables(variables, tool, case.keys), *order.variables}
            if withheld := variables.keys() - kept:
                log.info("The verifier does not get these, unless you give them with -e: %s", name_some(withheld))
            variables = {name: value for name, value in variables.items() if name in kept}
        order = replace(order, projects=order.projects or project_files(case.store, lab))
        options["host_ports"] = verifiers_ports(lab.options.host_ports, tool, variables)
    plan = make_plan(replace(order, options=options, prompt=_PROMPT, variables=variables), confirm, case.lab)
    return replace(plan, binds=[replace(bind, writable=False) for bind in plan.binds])


def challenge(case: Case, plan: Plan, report: Report) -> str | None:
    """The original tree with the verifier's tests in it, or None if it wrote none."""
    log.info("Asking %s for further tests", plan.tool.manifest.name)
    tree, exit_code = _run(case, plan, _PROMPT.format(commands="; ".join(one.text for one in report.commands)))
    roles = split(case.store, case.patch.before, tree, (), case.terms.code)
    if ignored := [path for path, role in roles.roles.items() if role == "code"]:
        report.notes.append(
            f"The verifier's changes to these files are ignored, as they are not tests: {name_some(ignored)}."
        )
    if exit_code or roles.claimed == case.patch.before:
        report.diagnoses.append(invalid_output(f"ended with exit code {exit_code}" if exit_code else "wrote no tests"))
        return None
    return roles.claimed


def invalid_output(what: str) -> Diagnosis:
    hint = "Read what it printed. Then run it again, say more with --task, or choose another --verifier."
    return Diagnosis("invalid_agent_output", f"The verifier {what}.", hint)


def _run(case: Case, plan: Plan, prompt: str) -> tuple[str, int]:
    with passing_lab(case.store, plan) as lab, case.store.scratch() as scratch:
        (scratch / "task.md").write_text(
            case.terms.task or "No task was given: infer it from the patch.\n", errors="replace"
        )
        with (scratch / "patch.diff").open("wb") as file:
            write_patch(case.store, case.patch.before, case.patch.after, file)
        plan = replace(plan, order=replace(plan.order, prompt=prompt, context=list(scratch.iterdir())))
        prepare_sandbox(lab, plan, case.at(case.patch.before))
        sandbox = lab.sandbox
        assert sandbox
        with lifecycle.starting(sandbox), suppress(subprocess.TimeoutExpired):
            seconds = case.terms.timeout and case.terms.timeout + 120
            streams.attach(sandbox.container, start=True, stdin=False, to_stderr=True, timeout=seconds or None)
        containers.halt(sandbox.container)
        state, result = containers.state(sandbox.container), hand_back(lab, plan, case.store)
        return result.tree if result else case.patch.before, state.exit_code if state else 125
