"""The commands that plan a task, run it, and run the tests."""

from collections.abc import Mapping

from patchlab.errors import PatchlabError, UsageError
from patchlab.repair.attempt import attempt
from patchlab.repair.chat.advice import next_step
from patchlab.repair.chat.applying import auto_apply
from patchlab.repair.chat.conversation import Chat, Command, usage_error
from patchlab.repair.chat.transcript import Candidate
from patchlab.repair.extensions import read_profile
from patchlab.repair.job import Job
from patchlab.repair.preflight import command_of, preflight
from patchlab.repair.terminal import say, say_checks, summary_of
from patchlab.repair.validation import run_tests


def submit(chat: Chat, task: str, settings: Mapping[str, object]) -> None:
    """What plain text and custom commands do."""
    if chat.state.mode == "act":
        return _run(chat, task, settings)
    _check(chat, chat.job_for(settings), task)
    chat.note("planned", task=task, changes={"pending": task, "pending_settings": settings})
    return say("Planned. /run or `go ahead` starts it, and /cancel drops it.")


def _check(chat: Chat, job: Job, task: str | None) -> None:
    checks = preflight(chat.workspace, job, task)
    ready = all(one.passed for one in checks)
    chat.note("preflight", ready=ready)
    say_checks(checks)
    if not ready:
        raise PatchlabError("preflight_failed", "It is not ready to run.", "")


def _guidance(chat: Chat) -> str:
    state = chat.state
    steps = [f"- {one.text} ({one.status})" for one in state.plan if one.status not in ("completed", "skipped")]
    parts = [read_profile(chat.workspace, state.profile).text]
    parts += ["\n".join(["The user's plan:", *steps])] if steps else []
    parts += ["\n- ".join(["The user's feedback on earlier attempts:", *state.feedback])] if state.feedback else []
    return "\n\n".join(filter(None, parts))


def _run(chat: Chat, task: str, settings: Mapping[str, object]) -> None:
    report = attempt(chat.workspace, chat.job_for(settings), task, chat.home, _guidance(chat))
    changes: dict[str, object] = {"history": [*chat.state.history, task]}
    if report.diff or not (chat.state.candidate and chat.state.candidate.has_diff):
        changes["candidate"] = Candidate(run=report.id, has_diff=bool(report.diff))
    if report.failure_class != "interrupted":
        changes["pending"] = None
    outcome = {"repaired": report.repaired, "failure_class": report.failure_class, "usage": report.usage}
    chat.note("ran", task=task, run=report.id, has_diff=bool(report.diff), **outcome, changes=changes)
    say(*filter(None, [report.diff]), *summary_of(report, chat.home))
    if report.diff and chat.state.auto_apply:
        auto_apply(chat)
    say(f"Next: {next_step(chat.transcript)}")


def run(chat: Chat, task: str) -> None:
    """/run [TASK]  Repair this task, or the planned one."""
    if not (task or chat.state.pending):
        raise UsageError("No task is planned.", "Give one: /run TASK")
    _run(chat, task or chat.state.pending or "", {} if task else chat.state.pending_settings)


def mode(chat: Chat, name: str) -> None:
    """/mode [act|plan]  Whether plain text is run at once, or checked and held."""
    if name not in ("", "act", "plan"):
        raise usage_error(mode)
    if name:
        chat.note("mode", changes={"mode": name})
    say(f"Mode: {chat.state.mode}")


def cancel(chat: Chat, what: str) -> None:
    """/cancel [plan]  Drop the planned task."""
    if what not in ("", "plan"):
        raise usage_error(cancel)
    say("Dropped." if chat.state.pending else "No task is planned.")
    chat.note("cancelled", changes={"pending": None})


def check(chat: Chat, task: str) -> None:
    """/preflight [TASK]  Check the settings, with no model and no test. Also /doctor."""
    _check(chat, chat.job, task or None)


def verify(chat: Chat, text: str) -> None:
    """/verify [COMMAND]  Run the tests on the workspace as it is."""
    job = chat.job.but({"test_command": text} if text else {})
    command = command_of(chat.workspace, job)
    with chat.workspace.restored():
        done = run_tests(chat.workspace, command, job, job.test_timeout)
    chat.note("verified", command=command.text, exit_code=done.exit_code)
    ending = "were cut short" if done.was_cut_short else "fail"
    say(*done.output.strip().split("\n")[-20:])
    if done.exit_code != 0:
        raise PatchlabError("tests_failed", f"The tests {ending}.", "")
    say("The tests pass.")


COMMANDS: dict[str, Command] = {"run": run, "mode": mode, "cancel": cancel, "preflight": check, "verify": verify}
