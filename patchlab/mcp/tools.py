"""The server's tools. A class's fields are all the arguments that it takes, and its docstring is for the caller."""

import tempfile
from typing import Annotated, ClassVar

from msgspec import Meta, Struct

from patchlab.api import views
from patchlab.errors import PatchlabError
from patchlab.mcp.answers import Answer, page
from patchlab.mcp.calls import Call

LabName = Annotated[str, Meta(min_length=1, description="A lab's id or name.")]
Offset = Annotated[int, Meta(ge=0, description="The byte to start at: an earlier answer's next_offset.")]

_CLASSES = ("regression", "updated", "still_failing", "not_runnable", "flaky", "fail_to_pass")


class Tool(Struct, frozen=True, forbid_unknown_fields=True):
    NAME: ClassVar[str]
    ONLY_READS: ClassVar[bool] = False

    def run(self, call: Call) -> Answer:
        raise NotImplementedError


class CreateLab(Tool, frozen=True):
    """Copy a git repository, with its uncommitted changes, into a new sandbox, and start a coding agent there on a
    prompt. It returns once the agent has started; then call `wait`. The first call may build images for minutes. The
    working tree is not changed, and only the user can apply the work, with `patchlab apply ID`."""

    NAME = "create_lab"
    prompt: Annotated[str, Meta(description="The whole task. The agent sees nothing of your conversation.")]
    source: Annotated[str, Meta(description="A folder within the server's. The default is the first of those.")] = ""
    tool: Annotated[str, Meta(description="The agent, such as claude or codex. The default is the user's.")] = ""
    name: Annotated[str, Meta(description="A name for the lab, of letters, digits and ._-")] = ""

    def run(self, call: Call) -> Answer:
        job = call.client.create(
            [call.client.source(self.source)] if self.source else [],
            name=self.name or None,
            tool=self.tool or None,
            prompt=self.prompt,
            detach=True,
            deny_socket_mount=True,
        )
        return _session(call.finish(job))


class ListLabs(Tool, frozen=True):
    """List the labs of the server's folders, newest first. `activity` is working, waiting (for an answer) or idle, or
    null where it is not known. `closed` has the labs that only the user can work with."""

    NAME, ONLY_READS = "list_labs", True

    def run(self, call: Call) -> Answer:
        labs, refusals = call.client.labs()[::-1], call.client.refusals()
        call.warnings.clear()  # They may be about other folders' labs.
        return {
            "labs": [_lab(lab) for lab in labs if lab.id in refusals and not refusals[lab.id]],
            "closed": [{"id": lab.id, "reason": error.message} for lab in labs if (error := refusals.get(lab.id))],
        }


class Wait(Tool, frozen=True):
    """Wait until one of these labs stops working: its agent has ended, is idle, or waits for an answer. If
    `timed_out` is true, call it again. Cancelling leaves the agents running."""

    NAME, ONLY_READS = "wait", True
    labs: Annotated[list[LabName], Meta(min_length=1, max_length=50)]
    all: Annotated[bool, Meta(description="Wait for all of them.")] = False
    # Some clients give up on a call after a minute, whatever its progress.
    timeout: Annotated[float, Meta(ge=1, le=3600, description="In seconds.")] = 50

    def run(self, call: Call) -> Answer:
        ids = [call.client.lab(name).id for name in self.labs]
        try:
            stopped = call.finish(call.client.wait(ids, all=self.all, timeout=self.timeout))
        except PatchlabError as error:
            if error.code != "wait_timeout":
                raise
            return {"timed_out": True, "labs": [], "message": error.message}
        labs = []
        for lab in stopped:
            sessions = call.client.lab(lab.id).inspect(fetch=False).sessions
            labs.append(_lab(lab) | (_session(sessions[-1]) if sessions else {}))
        return {"timed_out": False, "labs": labs}


class Send(Tool, frozen=True):
    """Give a lab's agent its next message, after `wait` has returned it. An agent that has ended is resumed, with its
    work and its conversation. Then call `wait` again."""

    NAME = "send"
    lab: LabName
    text: Annotated[str, Meta(min_length=1)]

    def run(self, call: Call) -> Answer:
        return dict(views.to_json(call.finish(call.client.lab(self.lab).send(self.text))))


class Diff(Tool, frozen=True):
    """Show a lab's unapplied work: the changed files with their lines added and removed, and the patch, a page at a
    time."""

    NAME, ONLY_READS = "diff", True
    lab: LabName
    paths: Annotated[tuple[str, ...], Meta(description="Only these, written as in .gitignore.")] = ()
    offset: Offset = 0

    def run(self, call: Call) -> Answer:
        lab = call.client.lab(self.lab)
        answer: Answer = {"id": lab.id}
        if not self.offset:
            changes = lab.diff(path=self.paths, stat=True)
            answer["files"] = [{"path": c.workspace_path, "status": c.status, "lines": c.lines} for c in changes]
        with tempfile.TemporaryFile() as file:
            lab.write_patch(file, path=self.paths)
            return answer | page(file, "patch", self.offset)


class Logs(Tool, frozen=True):
    """Show what a lab's agent has printed in its latest session, which includes its final answer. Without an offset
    you get the end."""

    NAME, ONLY_READS = "logs", True
    lab: LabName
    offset: Offset | None = None

    def run(self, call: Call) -> Answer:
        lab = call.client.lab(self.lab)
        with tempfile.TemporaryFile() as file:
            file.writelines(lab.logs())
            return {"id": lab.id} | page(file, "log", self.offset, from_terminal=True)


class Verify(Tool, frozen=True):
    """Run the same tests without and with a lab's work, in fresh sandboxes with no network. The verdict is `verified`
    only if some test went from failing to passing and none broke. Only the user can accept the changed tests of a
    `tests_changed` verdict. It may take minutes."""

    NAME = "verify"
    lab: LabName
    test: Annotated[
        tuple[str, ...],
        Meta(description="Shell commands in place of the detected ones. The user's apply does not count that verdict."),
    ] = ()

    def run(self, call: Call) -> Answer:
        report = call.finish(call.client.lab(self.lab).verify(test=self.test))
        return {
            "verdict": report.verdict,
            "reason": report.reason,
            "commands": [one.text for one in report.commands],
            "counts": dict(report.counts),
            "tests": [
                {"id": one.id, "class": kind, "before": one.before, "after": one.after, "message": one.message}
                for kind in _CLASSES
                for one in report.tests
                if one.class_ == kind
            ],
            "changed_tests": [{"id": one.id, "kind": one.kind} for one in report.changed_tests],
            "weakened": report.weakened,
            "diagnoses": views.to_json(report.diagnoses),
            "notes": report.notes,
            "report": report.report,
        }


class Stop(Tool, frozen=True):
    """End a lab's agent. Its work is kept, and `send` resumes it."""

    NAME = "stop"
    lab: LabName

    def run(self, call: Call) -> Answer:
        return _session(call.client.lab(self.lab).stop())


TOOLS = {tool.NAME: tool for tool in (CreateLab, ListLabs, Wait, Send, Diff, Logs, Verify, Stop)}


def _session(session: views.Session) -> Answer:
    return {name: getattr(session, name) for name in ("id", "branch", "session", "ending", "exit_code")}


def _lab(lab: views.LabSummary) -> Answer:
    names = ("id", "name", "status", "activity", "work", "tool", "task", "base_branch", "roots")
    more = {"change": views.to_json(lab.change), "refused_hosts": [one.target for one in lab.refused]}
    return {name: getattr(lab, name) for name in names} | more
