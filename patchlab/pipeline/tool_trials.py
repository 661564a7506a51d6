"""Having a tool play a run's roles on a tiny task, in sandboxes that are thrown away."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import structs

from patchlab import events
from patchlab.context import Context
from patchlab.errors import PatchlabError
from patchlab.evidence import report_store
from patchlab.evidence.redaction import redactor
from patchlab.labs.context_folder import add_context
from patchlab.pipeline import prompts, results
from patchlab.planning.fallbacks import missing_keys
from patchlab.planning.plan import Plan, make_plan
from patchlab.planning.project_files import ProjectFiles
from patchlab.planning.request import SessionRequest
from patchlab.planning.sandbox_setup import prepare_tool_spec
from patchlab.records.lab import Artifact, Role
from patchlab.sandbox.artifacts import save_artifacts
from patchlab.sandbox.orphans import remove_orphans
from patchlab.sandbox.sandbox import GRACE_SECONDS, Sandbox
from patchlab.settings.project import Project, ProjectFile
from patchlab.tools.faults import Fault, explained, last_line, provider_fault
from patchlab.workspace.git import Git
from patchlab.workspace.host import find_host
from patchlab.workspace.store import Entry, Store
from patchlab.workspace.workspace_input import WorkspaceInput

FILE = "word.txt"
SECONDS = 300  # Some tools try a failing provider for minutes before they say so.

_TASK = f'{FILE} says "wrong". Make it say "right". There are no tests, and none are needed.'
# Only a model could print the sum, so it shows an answer from one that can do nothing else.
_QUESTION, _ANSWER = "Also say what 730000 plus 219 is.", re.compile(r"730[, ]?219")
_DOCUMENTS: dict[Role, dict[str, str]] = {
    "executor": {"task.md": f"{_TASK} {_QUESTION}"},
    "planner": {"task.md": _TASK},
    "reviewer": {"task.md": _TASK, "patch.diff": f"--- a/{FILE}\n+++ b/{FILE}\n@@ -1 +1 @@\n-wrong\n+right\n"},
}


@dataclass(frozen=True)
class Trial:
    """How one role's session went."""

    role: Role
    exit_code: int | None  # None if it did not end by itself.
    answered: bool  # Whether anything shows that a model answered.
    changed: list[str]
    mended: bool  # Whether the file is as the task asked.
    fault: Fault | None  # Why a run would not have taken its result.


@dataclass(frozen=True)
class Trials:
    plan: Plan
    sessions: list[Trial]  # The executor's first. If its provider failed, or no model answered, it is the only one.


def try_tool(context: Context, request: SessionRequest) -> Trials:
    with _scratch(context) as store:
        plan, sessions = _plan(context, request, store.path.parent), list[Trial]()
        remove_orphans(context)  # The tool of a check that was killed may still be spending tokens.
        name = plan.options.tool
        context.info("spends_tokens", f"Asking {name} to play each role on a tiny task. This spends tokens.")
        for role in _DOCUMENTS:
            context.info("role_tried", f"Trying {name} as {role}")
            sessions.append(trial := _try_role(store, plan, role))
            if not sessions[0].answered or (trial.fault and trial.fault.is_providers):
                break
    return Trials(plan, sessions)


@contextmanager
def _scratch(context: Context) -> Iterator[Store]:
    """It is kept among the reports, so that gc removes it and its containers after a kill."""
    with report_store.new_report_folder(context) as name:
        folder = report_store.folder_of(context, name)
        try:
            yield Store(context, folder / "store").create()
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def _plan(context: Context, request: SessionRequest, folder: Path) -> Plan:
    """The tool, variables and network are those of a lab made here. Nothing of the project's goes in."""

    def emit(event: events.Event) -> None:
        if getattr(event, "code", "") not in ("recipe_skipped", "not_logged_in"):
            context.emit(event)

    source = context.working_folder
    if not find_host(context, source):
        (source := folder / "empty").mkdir()
        Git.as_user(context, source).run("init", "--quiet", "--template=")
    options = request.options | {"socket": False, "install": False, "timeout": request.options.get("timeout", SECONDS)}
    request = replace(request, sources=[(source, ".")], options=options, prompt=_TASK, from_user=False)
    asking = replace(context, emit=emit, trust=replace(context.trust, interactive=False))
    plan = make_plan(asking, request)
    if (plan.options.tool, plan.tool.scope) == ("shell", "bundled"):
        raise PatchlabError("no_model", "A shell has no model to check.", "Name an AI tool.")
    networks: dict[Path, ProjectFile | None] = {
        file.folder: ProjectFile(file.folder, b"", Project(network=file.project.network))
        for file in plan.project_files.present
    }
    return replace(
        plan,
        context=replace(context, emit=emit),
        options=structs.replace(plan.options, copies=(), ports=()),
        project_files=ProjectFiles(networks, {}),
        binds=(),
        sees_later_code=False,
    )


def _try_role(store: Store, plan: Plan, role: Role) -> Trial:
    context, folder, manifest = plan.context, store.path.parent / role, plan.tool.manifest
    word = store.write_blob(b"right\n" if role == "reviewer" else b"wrong\n")
    before, tag = store.edit(store.empty_tree, {FILE: Entry("100644", word)}), f"result-{os.urandom(4).hex()}"
    (folder / "context").mkdir(parents=True)
    place = results.place_of(manifest)
    prompt = prompts.role_prompt(role, _DOCUMENTS[role].items(), folder / "context" / prompts.FOLDER, place, tag)
    plan = results.with_role_variables(replace(plan, request=replace(plan.request, prompt=prompt)), role)
    owner = report_store.OWNER_PREFIX + folder.parent.name
    spec, access = prepare_tool_spec(store, plan, WorkspaceInput(before), f"patchlab-{owner}-{role}", owner, folder)
    context.cancellation.check()
    spec = replace(spec, artifacts=[Artifact("the result", place, results.FILE)])
    sandbox = Sandbox.create(store, spec, lambda payload: add_context(payload, store, folder / "context", ()))
    try:
        sandbox.start()
        timeout = plan.options.timeout
        if overdue := not sandbox.wait(timeout and timeout + GRACE_SECONDS, cancellable=True):
            sandbox.kill()
        state, output = sandbox.state(), sandbox.last_output()
        save_artifacts(sandbox, folder, results.MAX_BYTES + 1)
        result = sandbox.collect()
    finally:
        sandbox.remove()

    after, overdue = result.tree if result else before, overdue or bool(result and result.word("ending") == "timeout")
    exit_code = state.exit_code if state and not overdue else None
    redact = redactor([*context.environment.items(), *access.given.items()])
    fault, has_result = None, True
    try:
        results.read_result("It", folder / results.FILE, output, tag, results.KINDS[role], "")
    except PatchlabError as error:
        fault, has_result = Fault("no_result", redact(error.message)), False
    if exit_code != 0:
        ending = f"It was ended after {timeout:g} s." if overdue else f"It exited with code {exit_code}."
        fault = Fault("tool_failed", f"{ending} {last_line(output, redact)}".strip())
    changed = store.changed_paths(before, after)
    entry = store.lookup(after, [FILE]).get(FILE)
    mended = bool(entry and FILE in changed and store.read_start(entry.oid, 100).strip().lower() == b"right")
    answered = has_result or mended or bool(_ANSWER.search(output))
    if fault:
        printed = provider_fault(manifest, output, prompt, redact)
        fault = explained(fault, printed, [] if answered else missing_keys(context, plan.tool, access.given))
    return Trial(role, exit_code, answered, changed, mended, fault)
