"""One role's session in a run's lab, from its sandbox to its result."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from patchlab import events
from patchlab.errors import PatchlabError, name_some
from patchlab.labs.extract import require_no_pending_work, stop_and_extract
from patchlab.labs.lab import Lab
from patchlab.labs.launch import prepare_session
from patchlab.labs.refresh import workspace_without_refresh
from patchlab.labs.session import start_in_background
from patchlab.pipeline import prompts, results
from patchlab.pipeline.queued_settings import queued_settings
from patchlab.pipeline.variable_hashes import variable_hashes
from patchlab.planning.fallbacks import UNBUILT, others_keys
from patchlab.planning.plan import Plan, make_plan
from patchlab.planning.request import GivenOptions, SessionRequest
from patchlab.planning.variables import given_variables
from patchlab.records import runs
from patchlab.records.fallbacks import Fallback
from patchlab.records.lab import Artifact, Role
from patchlab.records.runs import Run
from patchlab.sandbox.checkout_cache import drop_failed_checkout, refilling_cache
from patchlab.sandbox.sandbox import GRACE_SECONDS
from patchlab.sandbox.spec import CacheRequest
from patchlab.settings.project import parse_project
from patchlab.tools.discovery import Tool, discover
from patchlab.tools.faults import Fault
from patchlab.verify.inheritance import key_names, manifests_of


def files_changed() -> PatchlabError:
    return PatchlabError(
        "untrusted",
        "A repository's own tool manifests, or its recipe for the image, have changed since the run was queued.",
        "Queue the task again.",
    )


@dataclass(frozen=True)
class StageRunner:
    lab: Lab
    run: Run
    variables: Mapping[str, str | None]  # As given to -e. A worker that takes over a run has none.

    @property
    def request(self) -> SessionRequest:
        """The user may switch branches meanwhile, so the settings are those that the run was queued with."""
        kept = {Path(at): None if text is None else parse_project(Path(at), text) for at, text in self.run.projects}
        return SessionRequest(variables=self.variables, projects=queued_settings(self.lab, kept))

    def request_for_tests(self) -> SessionRequest:
        """Without the tools' keys, so that the tests get placeholders. They run on the present executor's image."""
        keys, tool = self._keys() if self.variables else set(), self.tool("executor")
        options = (
            GivenOptions() if tool == self.lab.options.tool else GivenOptions(tool=tool, image=self.lab.options.image)
        )
        variables = {name: value for name, value in self.variables.items() if name not in keys}
        return replace(self.request, options=options, variables=variables)

    def report(self, line: str) -> None:
        self.lab.context.emit(events.RunProgress(self.run.id, line))

    def tool(self, role: Role) -> str:
        return self.run.tools_left(role)[0].tool

    def run_stage(self, role: Role, kind: type[results.Result]) -> results.Result:
        """The role's result, from its tool or else from the first fallback that can give one."""
        while True:
            try:
                return self._run_session(role, kind)
            except results.ToolFault as error:
                if not self._fall_back(role, error.fault, len(self.lab.sessions)):
                    raise
            except PatchlabError as error:
                if not (error.code in UNBUILT and self._fall_back(role, Fault("tool_failed", error.message), None)):
                    raise

    def _fall_back(self, role: Role, fault: Fault, session: int | None) -> bool:
        """Give the role to its next tool, for the rest of the run."""
        run, context = self.run, self.lab.context
        failed, *others = run.tools_left(role)
        if not others or runs.cancel_file(context, run.id).exists():
            return False
        fallback = Fallback(
            role=role,
            failed=failed.tool,
            tool=others[0].tool,
            reason=fault.reason,
            detail=fault.detail,
            hosts=[*others[0].hosts],
            attempt=len(run.attempts) or None,
            session=session,
        )
        run.fallbacks.append(fallback)
        run.session = None
        runs.save(context, run)
        self.report(f"Fallback: {fallback}")
        return True

    def _run_session(self, role: Role, kind: type[results.Result]) -> results.Result:
        """Wait for a session that an earlier worker began, and repeat it if its container was lost too."""
        run, lab = self.run, self.lab
        if run.session and len(lab.sessions) >= run.session:
            self._wait(role)
            if lab.sessions[-1].ending not in ("killed", "missing"):
                return self._result(role, kind)
            self.report(f"The {role}'s sandbox was cut off too, so it starts again. Any work so far is kept.")
        with lab.editing():
            run.session, run.tag = len(lab.sessions) + 1, f"result-{os.urandom(4).hex()}"
            runs.save(lab.context, run)
            cache_request = self._start(role)
        with refilling_cache(lab.context, cache_request):
            self._wait(role)
        if lab.sessions[-1].ending == "killed" and drop_failed_checkout(lab.context, lab.sandbox):
            return self._run_session(role, kind)
        return self._result(role, kind)

    def _result(self, role: Role, kind: type[results.Result]) -> results.Result:
        return results.result_of(self.run, self.lab, role, kind, lambda: self._find_tool(role), self._given())

    def _find_tool(self, role: Role) -> Tool:
        """Among the manifests that the run was queued with."""
        roots, settings = [Path(one.root) for one in self.lab.top_level], self.request.projects
        places = [settings.place(root, roots) for root in roots] if settings else roots
        return discover(self.lab.context, places, self.tool(role)).choose(self.tool(role))

    def _given(self) -> dict[str, str]:
        """The values for -e, as far as this worker knows them."""
        environment = self.lab.context.environment
        return {name: self.variables.get(name) or environment.get(name, "") for name in self.lab.options.variables}

    def _keys(self) -> set[str]:
        return key_names(self.lab, self.run.tools)

    def _start(self, role: Role) -> CacheRequest | None:
        lab = self.lab
        require_no_pending_work(lab)
        old, plan = lab.sandbox and lab.open_sandbox(), self._plan(role)
        result_file = results.place_of(plan.tool.manifest)
        with lab.store.scratch() as scratch:
            prompt = prompts.write_prompt(lab.context, self.run, role, scratch / prompts.FOLDER, result_file)
            plan = replace(plan, request=replace(plan.request, prompt=prompt, context_files=[scratch / prompts.FOLDER]))
            session, sandbox, cache_request = prepare_session(lab, plan, workspace_without_refresh(lab, plan.sources))
        sandbox.artifacts.append(Artifact("the result", result_file, results.FILE))
        # The commit message should describe the task, and `resume` should inherit the user's flags.
        session.prompt, sandbox.state = prompts.commit_text(self.run), "detached"
        lab.begin_session(session, sandbox, lab.options, lab.repositories)
        start_in_background(lab)
        if old:
            old.remove(lazily=bool(cache_request))
        return cache_request

    def _plan(self, role: Role) -> Plan:
        lab, run, settings, chosen = self.lab, self.run, self.run.parts[role], self.run.tools_left(role)[0]
        is_fallback, withheld = chosen.tool != settings.tool, set[str]()
        if lab.options.variables:
            withheld = self._keys() - key_names(lab, [chosen.tool])
            withheld |= self._withheld_from_fallback(role) if is_fallback else set()
        variables = {name: value for name, value in self.variables.items() if name not in withheld}
        names = tuple(name for name in lab.options.variables if name not in withheld)
        options = GivenOptions(
            tool=chosen.tool, tool_arguments=chosen.arguments, timeout=settings.timeout, variables=names
        )
        options |= {"image": lab.options.image, "ports": (), "socket": role == "executor" and lab.options.socket}
        request = replace(self.request, options=options, limits=run.limits, prompt=run.task, variables=variables)
        plan = make_plan(lab.context, replace(request, role=role, is_fallback=is_fallback), lab.record)
        if not {*run.consents} <= {*plan.consents}:
            raise files_changed()
        if run.restarts:
            plan = self._with_original_variables(plan)
        plan = results.with_role_variables(plan, role, max(1, len(run.attempts)), settings.token_budget)
        return plan if role == "executor" else plan.with_read_only_binds()

    def _withheld_from_fallback(self, role: Role) -> set[str]:
        context, own, others = self.lab.context, self._find_tool(role).manifest, manifests_of(self.lab, self.run.tools)
        if withheld := others_keys(context, own, others, self._given()):
            context.info("variables_withheld", f"{own.name} does not get other tools' keys: {name_some(withheld)}")
        return withheld

    def _with_original_variables(self, plan: Plan) -> Plan:
        """A restarted worker has the environment of the command that restarted it, which may differ."""
        recorded = self.run.marks
        hashes = variable_hashes(plan.context, self.run.id, plan.tool.manifest, given_variables(plan, self.lab.sandbox))
        wanted = {*hashes, *plan.options.variables}
        if changed := [name for name, old in recorded.items() if old and name in wanted and hashes.get(name) != old]:
            raise PatchlabError(
                "variables_lost",
                f"It was cut off, and taken up where these are unset or different: {name_some(changed)}.",
                f"Queue the task again, or go on by hand with `patchlab resume {self.lab.id}`.",
            )
        kept = {
            name: value for name, value in plan.context.environment.items() if name not in hashes or recorded.get(name)
        }
        return replace(plan, context=replace(plan.context, environment=kept))

    def _wait(self, role: Role) -> None:
        lab, timeout, overdue = self.lab, self.run.parts[role].timeout, False
        if lab.sandbox and lab.sandbox.live and (state := lab.open_sandbox().state()) and state.running:
            spent = datetime.now(UTC) - datetime.fromisoformat(state.started)
            overdue = not lab.open_sandbox().wait(
                max(1, timeout + GRACE_SECONDS - spent.total_seconds()) if timeout else None
            )
        with lab.editing():
            stop_and_extract(lab)
            if overdue:
                lab.note_ending("timeout", lab.sessions[-1].exit_code)
