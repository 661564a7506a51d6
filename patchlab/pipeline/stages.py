"""One role's session in a run's lab, from its sandbox to its result."""

import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from msgspec import structs

from patchlab.engine import containers
from patchlab.errors import PatchlabError, name_some
from patchlab.labs.checkouts import Job, filling_afterwards, forget_failed
from patchlab.labs.launch import given_variables, prepare_sandbox
from patchlab.labs.plan import Order, Plan, make_plan
from patchlab.labs.refresh import as_it_stands, store_of
from patchlab.labs.resume import require_settled
from patchlab.labs.session import TIMEOUT_GRACE, stop_and_extract
from patchlab.pipeline import briefs, results
from patchlab.pipeline.marks import marks_of
from patchlab.records import catalogue
from patchlab.records.lab import Artifact, Lab, Role
from patchlab.records.runs import Run
from patchlab.sandbox import lifecycle
from patchlab.settings.project import parse_project
from patchlab.tools.trust import Request
from patchlab.verify.inheritance import key_names

log = logging.getLogger(__name__)


def _changed() -> PatchlabError:
    return PatchlabError(
        "untrusted",
        "A repository's own tool manifests, or its recipe for the image, have changed since the run was queued.",
        "Queue the task again.",
    )


def _result_file(plan: Plan) -> str:
    return str(Path(plan.tool.manifest.home, results.FILE))


@dataclass(frozen=True)
class Cast:
    run: Run
    variables: Mapping[str, str | None]  # As given to -e. A worker that takes up a run has none.

    @property
    def order(self) -> Order:
        """The user may switch branches meanwhile, so the settings are those that the run was queued with."""
        kept = {Path(at): None if text is None else parse_project(Path(at), text) for at, text in self.run.projects}
        return Order(variables=self.variables, projects=kept)

    def order_for_tests(self, lab: Lab) -> Order:
        """Without the tools' keys, so that the tests get placeholders."""
        keys = self._keys(lab) if self.variables else set()
        return replace(self.order, variables={name: v for name, v in self.variables.items() if name not in keys})

    def _keys(self, lab: Lab) -> set[str]:
        return key_names(lab, {part.tool for part in self.run.parts.values()})

    def confirm(self, request: Request) -> bool:
        """Nobody is there to ask."""
        if request.digest not in self.run.consents and not request.optional:
            raise _changed()
        return request.digest in self.run.consents

    def play(self, role: Role, kind: type[results.Result]) -> results.Result:
        """A session that an earlier worker began is seen to its end. If its container was lost too, it is repeated."""
        run, lab = self.run, catalogue.load(self.run.id)
        if run.session and len(lab.sessions) >= run.session:
            lab = self._await(lab, role)
            if lab.sessions[-1].ending not in ("killed", "missing"):
                return results.result_of(run, lab, role, kind)
            log.info("The %s's sandbox was cut off too, so it starts again. Any work so far is kept.", role)
        with catalogue.editing(run.id) as lab:
            run.session, run.tag = len(lab.sessions) + 1, f"result-{os.urandom(4).hex()}"
            run.save()
            job = self._start(lab, role)
        with filling_afterwards(job):
            lab = self._await(lab, role)
        if lab.sessions[-1].ending == "killed" and forget_failed(lab):
            return self.play(role, kind)
        return results.result_of(run, lab, role, kind)

    def _start(self, lab: Lab, role: Role) -> Job | None:
        require_settled(lab)
        old, options, plan = lab.sandbox, lab.options, self._plan(lab, role)
        result_file = _result_file(plan)
        with store_of(lab).scratch() as scratch:
            prompt = briefs.write_brief(self.run, role, scratch / briefs.FOLDER, result_file)
            plan = replace(plan, order=replace(plan.order, prompt=prompt, context=[scratch / briefs.FOLDER]))
            job = prepare_sandbox(lab, plan, as_it_stands(lab, plan.sources))
        sandbox = lab.sandbox
        assert sandbox
        sandbox.artifacts.append(Artifact("the result", result_file, results.FILE))
        # A later `resume` is to inherit the user's flags, and a commit to tell of the task.
        lab.options, lab.sessions[-1].prompt, sandbox.state = options, briefs.purpose(self.run), "detached"
        catalogue.save(lab)
        lifecycle.start_in_background(sandbox)
        if old:
            lifecycle.remove_container(old.container)
        return job

    def _plan(self, lab: Lab, role: Role) -> Plan:
        run, part = self.run, self.run.parts[role]
        options = {"tool": part.tool, "tool_arguments": part.arguments, "timeout": part.timeout}
        options |= {"image": lab.options.image, "ports": ()} | ({} if role == "executor" else {"socket": False})
        foreign = self._keys(lab) - key_names(lab, [part.tool]) if lab.options.variables else set()
        variables = {name: value for name, value in self.variables.items() if name not in foreign}
        options["variables"] = tuple(name for name in lab.options.variables if name not in foreign)
        order = replace(self.order, options=options, limits=run.limits, prompt=run.task, role=role, variables=variables)
        plan = make_plan(order, self.confirm, lab)
        if not {*run.consents} <= {*plan.consents}:
            raise _changed()
        if run.restarts:
            self._require_same_variables(lab, plan)
        told = {
            "PATCHLAB_ROLE": role,
            "PATCHLAB_ATTEMPT": str(max(1, len(run.attempts))),
            "PATCHLAB_RESULT": _result_file(plan),
            **({"PATCHLAB_TOKEN_BUDGET": str(part.token_budget)} if part.token_budget else {}),
        }
        plan = replace(
            plan,
            order=replace(plan.order, variables={**variables, **told}),
            options=structs.replace(plan.options, variables=(*plan.options.variables, *told)),
        )
        return plan if role == "executor" else replace(plan, binds=[replace(b, writable=False) for b in plan.binds])

    def _require_same_variables(self, lab: Lab, plan: Plan) -> None:
        """This worker has the environment of whichever command found the run cut off."""
        marks = marks_of(self.run.id, plan.tool.manifest, given_variables(lab, plan))
        for name in (name for name in marks if not self.run.marks.get(name)):
            os.environ.pop(name, None)
        wanted = {*marks, *plan.options.variables}
        if changed := [
            name for name, mark in self.run.marks.items() if mark and name in wanted and marks.get(name) != mark
        ]:
            raise PatchlabError(
                "variables_lost",
                f"It was cut off, and taken up where these are unset or different: {name_some(changed)}.",
                f"Queue the task again, or go on by hand with `patchlab resume {lab.id}`.",
            )

    def _await(self, lab: Lab, role: Role) -> Lab:
        timeout, overdue = self.run.parts[role].timeout, False
        if lab.sandbox and lab.sandbox.live and (state := containers.state(lab.sandbox.container)) and state.running:
            spent = datetime.now(UTC) - datetime.fromisoformat(state.started)
            patience = max(1, timeout + TIMEOUT_GRACE - spent.total_seconds()) if timeout else None
            overdue = not containers.wait(lab.sandbox.container, patience)
        with catalogue.editing(lab.id) as lab:
            stop_and_extract(lab)
            if overdue:
                lab.sessions[-1].ending = "timeout"
                catalogue.save(lab)
        return lab
