"""The commands that show the chat's state."""

from pathlib import Path

from patchlab.errors import PatchlabError, UsageError, counted
from patchlab.repair.chat.advice import next_step
from patchlab.repair.chat.conversation import Chat, Command, usage_error
from patchlab.repair.chat.metrics import metrics_of, misses, overview
from patchlab.repair.chat.transcript import Transcript
from patchlab.repair.extensions import extensions_in, read_extension
from patchlab.repair.hooks import read_hooks
from patchlab.repair.policy import default_command
from patchlab.repair.preflight import caps_of
from patchlab.repair.terminal import say, summary_of
from patchlab.repair.workspace import OWN_FOLDER


def status(chat: Chat, _: str) -> None:
    """/status  The settings, and the last diff."""
    job, state, last = chat.job, chat.state, chat.state.candidate
    say(
        f"Chat {chat.transcript.id}, in {state.mode} mode" + (f", as {state.profile}" if state.profile else ""),
        f"Runtime: {job.chosen_runtime}"
        + ("" if job.chosen_runtime == "search" else f", with {job.model_description}"),
        f"Tests: {job.test_command or default_command(chat.workspace)}",
        f"Budget: {caps_of(job)}",
        f"Context: {', '.join([job.provider, *job.context_paths])}",
        *([f"Planned: {state.pending}"] if state.pending else []),
        *([f"Last diff: {last.run}, {'applied' if last.applied else 'not applied'}"] if last and last.has_diff else []),
    )


def advise(chat: Chat, _: str) -> None:
    """/next  What to do now."""
    chat.note("advised")
    say(next_step(chat.transcript))


def trace(chat: Chat, _: str) -> None:
    """/trace  The last run's evidence. Also /evidence."""
    report = chat.last_report
    chat.note("evidence_viewed")
    say(
        *(f"Failed before: {name}" for name in report.failing[:5]),
        *(f"Context: {place}" for place in report.context),
        *(f"Tried: {one.reason} {one.detail or 'It passed.'}" for one in report.trials[-5:]),
        *summary_of(report, chat.home),
    )


def cost(chat: Chat, _: str) -> None:
    """/cost  What this chat has spent."""
    say(overview(chat.transcript))


def metrics(chat: Chat, _: str) -> None:
    """/metrics  Figures from the transcript."""
    say(*(f"{name}: {value}" for name, value in metrics_of(chat.transcript.events).items()))


def gate(chat: Chat, text: str) -> None:
    """/gate [validated|clean|reviewed|applied|cost DOLLARS]  Check the transcript. A miss ends a script."""
    missed = misses(chat.transcript.events, name := " ".join(text.split()) or "validated")
    chat.note("gate", gate=name, passed=not missed)
    if missed:
        raise PatchlabError("gate_missed", f"Missed {'; '.join(missed)}.", "")
    say(f"Passed: {name}")


def history(chat: Chat, _: str) -> None:
    """/history  The tasks so far."""
    say(*[f"{number}. {task}" for number, task in enumerate(chat.state.history, 1)] or ["There has been no task."])


def timeline(chat: Chat, text: str) -> None:
    """/timeline [N]  The last events."""
    if text and not (text.isdecimal() and int(text)):
        raise usage_error(timeline)
    say(*("  ".join(row).rstrip() for row in chat.transcript.timeline()[-int(text or 20) :]))


def sessions(chat: Chat, _: str) -> None:
    """/sessions  The chats that can be resumed."""
    say(*(overview(Transcript(path)) for path in Transcript.paths(chat.home)))


def export(chat: Chat, text: str) -> None:
    """/export [FILE]  Write the chat as Markdown, by default beside its transcript."""
    path = Path(text).expanduser() if text else chat.transcript.path.with_suffix(".md")
    if not path.parent.is_dir():
        raise UsageError(f"There is no folder {path.parent}.", "")
    chat.note("exported", path=str(path))
    chat.transcript.export(path, metrics_of(chat.transcript.events))
    say(f"Wrote {path}, with {counted(len(chat.transcript.events), 'event')}.")


def _say_extensions(chat: Chat, kind: str, prefix: str) -> None:
    found = extensions_in(chat.workspace, kind)
    lines = []
    for name, path in found.items():
        try:
            lines.append(f"{prefix}{name}  {read_extension(path).description}".rstrip())
        except PatchlabError as error:
            lines.append(f"{prefix}{name}  {error.message}")
    say(*lines or [f"{OWN_FOLDER}/{kind} has none."])


def commands(chat: Chat, _: str) -> None:
    """/commands  The project's own commands."""
    _say_extensions(chat, "commands", "/")


def agents(chat: Chat, _: str) -> None:
    """/agents  The project's profiles."""
    _say_extensions(chat, "agents", "")


def hooks(chat: Chat, _: str) -> None:
    """/hooks  The project's hooks."""
    found = [
        f"{moment}  {one.name or one.command}"
        for moment, listed in read_hooks(chat.workspace).items()
        for one in listed
    ]
    say(*found or [f"{OWN_FOLDER}/hooks.json has none."])


COMMANDS: dict[str, Command] = {"next": advise} | {
    one.__name__: one
    for one in (status, trace, cost, metrics, gate, history, timeline, sessions, export, commands, agents, hooks)
}
