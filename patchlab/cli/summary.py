"""The report at the end of a session: what changed, what did not come back, and what to do next."""

from collections import defaultdict

from patchlab.api import views
from patchlab.api.lab import Lab
from patchlab.api.text import format_size
from patchlab.cli.changes import file_rows, show_changes
from patchlab.cli.client import client
from patchlab.cli.output import answer_json, say
from patchlab.cli.questions import ask, can_ask
from patchlab.cli.refusals import REASONS, describe_remedies
from patchlab.errors import PatchlabError, counted, name_some


def report_session(session: views.Session, *, as_json: bool) -> None:
    show_summary(session.id, may_ask=not as_json)
    if as_json:
        answer_json(session)


def show_summary(lab_id: str, *, may_ask: bool = False) -> None:
    summary = Lab(client(), lab_id).summary()
    session = summary.session
    if ending := _ending(summary):
        say(ending, "yellow")
    if summary.changes or session.fallback_patches or summary.lab.status != "running":
        _show_work(summary)
    _show_leftovers(summary)
    for verdict in dict.fromkeys(one.verdict for one in summary.refused):
        targets = [one.target for one in summary.refused if one.verdict == verdict]
        say(f"Network, {REASONS[verdict]}: {name_some(targets)}", "yellow")
    for line in describe_remedies(summary.remedies):
        say(line)
    _show_packages(summary, may_ask=may_ask)
    _show_next_steps(summary)


def _ending(summary: views.SessionSummary) -> str | None:
    session = summary.session
    if session.ending == "out_of_memory":
        return f"The sandbox ran out of memory ({format_size(session.limits.memory or 0)}); --memory gives it more."
    if session.ending == "timeout" and session.role:
        return f"The {session.role} was ended at its timeout."
    if session.ending == "timeout":
        return f"{session.tool} was ended at its timeout of {summary.timeout:g} s."
    if session.ending == "killed":
        return "The container was killed."
    if session.ending == "missing":
        return "The container was removed from outside. Edits since Patchlab last looked went with it."
    if session.ending == "exited" and session.exit_code:
        return f"{session.tool} exited with code {session.exit_code}."
    return None


def _show_work(summary: views.SessionSummary) -> None:
    session, changes = summary.session, summary.changes
    if not changes and not session.fallback_patches:
        others = any(one.only_copy for one in session.leftovers)
        say(f"Session {session.session} of lab {session.id} changed {'no file for a branch' if others else 'nothing'}.")
    for root, commit in ((root, commit) for root, commit in session.commit_shas.items() if commit):
        own = file_rows([change for change in changes if change.repository == root])
        place = f"in commit {commit[:12]}" if root in summary.unmoved_branches else f"on {session.branch}"
        say(f"{root}: {counted(len(own), 'file')} changed, {place}", bold=True)
        show_changes(own)
        say(f"  Patch: {session.patches[root]}")
    for root, patch in session.fallback_patches.items():
        say(f"{root}: the work is not committed, but is in {patch}", "yellow")
    if changes and summary.workspace_is_empty:
        say(f"The workspace is empty. If the tool moved it, `patchlab shell {session.id}` can move it back.", "yellow")
    if summary.hazards:
        say(
            f"Review before you apply, since your machine or CI may run this code: {name_some(summary.hazards)}",
            "yellow",
        )


def _show_leftovers(summary: views.SessionSummary) -> None:
    groups = defaultdict(list)
    for leftover in summary.leftovers:
        groups[leftover.reason, leftover.saved].append(leftover.path)
    if groups:
        say("Not on a branch:", bold=True)
    for (reason, saved), paths in groups.items():
        say(f"  {name_some(paths)} ({reason}; {'saved' if saved else 'not saved'})")
    if groups and summary.saved_folder:
        say(f"  Saved files: {summary.saved_folder}")
    if any(one.is_restorable for one in summary.session.leftovers):
        say("  The tool gets its own back when you resume.")


def _show_packages(summary: views.SessionSummary, *, may_ask: bool) -> None:
    if summary.installed_packages:
        say(f"System packages installed, which this lab keeps: {', '.join(summary.installed_packages)}")
    if not (offer := summary.package_offer):
        return
    question = f"Add {', '.join(offer.packages)} to {offer.file}, for every lab?"
    if may_ask and offer.can_add and summary.lab.status != "running" and can_ask() and ask(question):
        try:
            is_trusted = client().lab(summary.lab.id).add_packages_to_project()
            say("Added." if is_trusted else "Added. Patchlab will ask whether you trust this folder's files.")
            return
        except PatchlabError as error:
            say(error.message, "yellow")
    say(f'  For every lab to have them, put this under "requirements" in {offer.file}:')
    say(f"    {offer.line}")


def _show_next_steps(summary: views.SessionSummary) -> None:
    lab, steps = summary.lab, list[str]()
    name = lab.name or lab.id
    if lab.in_queue:
        say(f"Next: patchlab runs {name} --wait | patchlab cancel {name}")
        return
    if lab.status == "running":
        say(f"Lab {lab.id} is running.")
        steps += [f"attach {name}", f"wait {name}", f"logs {name}"] if summary.tool_started else [f"shell {name}"]
        steps += [f"stop {name}"]
    if lab.has_unapplied_work:
        steps += [f"patch {name}", f"apply {name}{' --all' if len(lab.roots) > 1 else ''}"]
    if lab.status != "running":
        steps += [f"resume {name}", f"destroy {name}"][: 1 if steps else 2]
    say("Next: " + " | ".join(f"patchlab {step}" for step in steps))
