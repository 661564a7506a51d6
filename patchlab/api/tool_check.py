"""The job behind `doctor --tool`: what a tool's trials show, as findings."""

from collections.abc import Iterator

from patchlab.api.doctor import Check
from patchlab.api.jobs import Job
from patchlab.api.keywords import Keywords
from patchlab.api.requests import session_request
from patchlab.api.views import View
from patchlab.context import Context
from patchlab.errors import UsageError, name_some
from patchlab.pipeline.tool_trials import FILE, Trial, Trials, try_tool
from patchlab.settings.values import parse_tool
from patchlab.tools.manifest import Manifest

_PROVIDERS_FIXES = {
    "rate_limit": "Wait, or check the account's quota and credit.",
    "outage": "Try again later. For a server of your own, check its address, --allow-host and --host-port.",
}
_BETTER_MODEL = "Choose a model that can call tools and follow instructions, with the tool's own flags after --."


class ToolCheck(View, frozen=True):
    tool: str
    checks: list[Check]  # In order: key, model, edit, and a result for each role. What could not be tried is left out.
    roles: list[str]  # Those of planner, executor, reviewer and verifier that it can play.


def check_job(context: Context, given: Keywords) -> Job[ToolCheck]:
    given.one("tool", parse_tool)
    if given["context"]:
        raise UsageError("A tool's check takes no context.", "Leave it out.")
    request = session_request(context, given, (), None)
    return Job(context, lambda context: _view(try_tool(context, request)))


def _view(trials: Trials) -> ToolCheck:
    executor = trials.sessions[0]
    able = {one.role for one in trials.sessions if not one.fault} - (set() if executor.changed else {"executor"})
    roles: list[str] = [role for role in ("planner", "executor", "reviewer") if role in able]
    if executor.answered and executor.changed and executor.exit_code == 0:  # A verifier only has to write files.
        roles.append("verifier")
    return ToolCheck(tool=trials.plan.options.tool, checks=[*_findings(trials)], roles=roles)


def _findings(trials: Trials) -> Iterator[Check]:
    manifest, executor = trials.plan.tool.manifest, trials.sessions[0]
    if not executor.answered:
        yield _why_no_answer(manifest, executor)
        return
    has_key = manifest.authentication.method != "none" or manifest.keys or manifest.login
    yield Check("ok", "The key or login works." if has_key else "Its manifest asks for no key.", check="key")
    yield Check("ok", "The model answers.", check="model")
    if executor.mended:
        yield Check("ok", "It can edit a file.", check="edit")
    elif executor.changed:
        message = f"It changed {name_some(executor.changed, 3)}, but {FILE} is not as it was asked to be."
        yield Check("warning", message, _BETTER_MODEL, "edit")
    else:
        yield Check("problem", "It changed no file when it was asked to.", _BETTER_MODEL, "edit")
    for trial in trials.sessions:
        if trial.fault:
            fix = _fix(manifest, trial.fault.reason) or _BETTER_MODEL
            yield Check("problem", f"It gave no usable result as {trial.role}. {trial.fault.detail}", fix, "result")
        else:
            yield Check("ok", f"It gives the {trial.role}'s JSON.", check="result")


def _why_no_answer(manifest: Manifest, trial: Trial) -> Check:
    assert trial.fault
    reason, detail = trial.fault.reason, trial.fault.detail
    fix = _fix(manifest, reason) or f"`patchlab create . --tool {manifest.name} -p Hello` shows all that it prints."
    if reason in ("no_key", "auth"):
        start = "There is no key." if reason == "no_key" else "The key or login was refused."
        return Check("problem", f"{start} {detail}", fix, "key")
    start = "The provider turned the request away." if reason == "rate_limit" else "No model answered."
    return Check("problem", f"{start} {detail}", fix, "model")


def _fix(manifest: Manifest, reason: str) -> str | None:
    if reason not in ("no_key", "auth"):
        return _PROVIDERS_FIXES.get(reason)
    names = manifest.authentication.variable_names or [key.variable for key in manifest.keys]
    login = f", or run `patchlab login {manifest.name}`" if manifest.login else ""
    return f"{'Set' if reason == 'no_key' else 'Check'} {' or '.join(names[:4]) or 'its credentials'}{login}."
