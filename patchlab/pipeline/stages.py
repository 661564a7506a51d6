"""One role's session in a run's lab, from its sandbox to its result."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from msgspec import structs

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
from patchlab.planning.plan import Plan, make_plan
from patchlab.planning.request import GivenOptions, SessionRequest
from patchlab.planning.variables import given_variables
from patchlab.records import runs
from patchlab.records.lab import Artifact, Role
from patchlab.records.runs import Run
from patchlab.sandbox.checkout_cache import drop_failed_checkout, refilling_cache
from patchlab.sandbox.sandbox import GRACE_SECONDS
from patchlab.sandbox.spec import CacheRequest
from patchlab.settings.project import parse_project
from patchlab.verify.inheritance import key_names


def files_changed() -> PatchlabError:
    return PatchlabError(
        "untrusted",
        "A repository's own tool manifests, or its recipe for the image, have changed since the run was queued.",
        "Queue the task again.",
    )


def _result_file(plan: Plan) -> str:
    return str(Path(plan.tool.manifest.home, results.FILE))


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
        """Without the tools' keys, so that the tests get placeholders."""
        keys = self._keys() if self.variables else set()
        return replace(self.request, variables={name: v for name, v in self.variables.items() if name not in keys})

    def report(self, line: str) -> None:
        self.lab.context.emit(events.RunProgress(self.run.id, line))

    def run_stage(self, role: Role, kind: type[results.Result]) -> results.Result:
        """Wait for a session that an earlier worker began, and repeat it if its container was lost too."""
        run, lab = self.run, self.lab
        if run.session and len(lab.sessions) >= run.session:
            self._wait(role)
            if lab.sessions[-1].ending not in ("killed", "missing"):
                return results.result_of(run, lab, role, kind)
            self.report(f"The {role}'s sandbox was cut off too, so it starts again. Any work so far is kept.")
        with lab.editing():
            run.session, run.tag = len(lab.sessions) + 1, f"result-{os.urandom(4).hex()}"
            runs.save(lab.context, run)
            cache_request = self._start(role)
        with refilling_cache(lab.context, cache_request):
            self._wait(role)
        if lab.sessions[-1].ending == "killed" and drop_failed_checkout(lab.context, lab.sandbox):
            return self.run_stage(role, kind)
        return results.result_of(run, lab, role, kind)

    def _keys(self) -> set[str]:
        return key_names(self.lab, {settings.tool for settings in self.run.parts.values()})

    def _start(self, role: Role) -> CacheRequest | None:
        lab = self.lab
        require_no_pending_work(lab)
        old, plan = lab.sandbox and lab.open_sandbox(), self._plan(role)
        with lab.store.scratch() as scratch:
            prompt = prompts.write_prompt(lab.context, self.run, role, scratch / prompts.FOLDER, _result_file(plan))
            plan = replace(plan, request=replace(plan.request, prompt=prompt, context_files=[scratch / prompts.FOLDER]))
            session, sandbox, cache_request = prepare_session(lab, plan, workspace_without_refresh(lab, plan.sources))
        sandbox.artifacts.append(Artifact("the result", _result_file(plan), results.FILE))
        # The commit message should describe the task, and `resume` should inherit the user's flags.
        session.prompt, sandbox.state = prompts.commit_text(self.run), "detached"
        lab.begin_session(session, sandbox, lab.options, lab.repositories)
        start_in_background(lab)
        if old:
            old.remove(lazily=bool(cache_request))
        return cache_request

    def _plan(self, role: Role) -> Plan:
        lab, run, settings = self.lab, self.run, self.run.parts[role]
        others_keys = self._keys() - key_names(lab, [settings.tool]) if lab.options.variables else set()
        variables = {name: value for name, value in self.variables.items() if name not in others_keys}
        names = tuple(name for name in lab.options.variables if name not in others_keys)
        options = GivenOptions(
            tool=settings.tool, tool_arguments=settings.arguments, timeout=settings.timeout, variables=names
        )
        options |= {"image": lab.options.image, "ports": (), "socket": role == "executor" and lab.options.socket}
        request = replace(
            self.request, options=options, limits=run.limits, prompt=run.task, role=role, variables=variables
        )
        plan = make_plan(lab.context, request, lab.record)
        if not {*run.consents} <= {*plan.consents}:
            raise files_changed()
        if run.restarts:
            plan = self._with_original_variables(plan)
        stage_variables = {
            "PATCHLAB_ROLE": role,
            "PATCHLAB_ATTEMPT": str(max(1, len(run.attempts))),
            "PATCHLAB_RESULT": _result_file(plan),
            **({"PATCHLAB_TOKEN_BUDGET": str(settings.token_budget)} if settings.token_budget else {}),
        }
        plan = replace(
            plan,
            request=replace(plan.request, variables={**variables, **stage_variables}),
            options=structs.replace(plan.options, variables=(*plan.options.variables, *stage_variables)),
        )
        return plan if role == "executor" else plan.with_read_only_binds()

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
