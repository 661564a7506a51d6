"""One lab's page, and what can be done to the lab from there."""

from starlette.responses import Response

from patchlab.api import views
from patchlab.api.lab import Lab
from patchlab.errors import PatchlabError, UsageError, counted
from patchlab.web.calls import Call
from patchlab.web.operations import Done, Operation

_MOST_REVISIONS = 12


def page(call: Call) -> Response:
    lab, everything = call.lab, {one.lab.id: one for one in call.client.overview()}
    if not (overview := everything.get(lab.id)):
        raise PatchlabError("lab_busy", f"Lab {lab.id} is still being made.", "Try again in a moment.")
    history, details = lab.history()[::-1], lab.inspect(fetch=False)
    is_running = details.status == "running"
    return call.page(
        "lab.html",
        overview=overview,
        details=details,
        revisions=history if call.word("all") else history[:_MOST_REVISIONS],
        refusals=overview.lab.refused if is_running else lab.network().allowable,
        reports=[one for one in call.client.evidence() if one.lab == lab.id],
        run=lab.run_result() if overview.lab.run not in (None, "unreadable") else None,
        everything=everything,
        session=call.number("session"),
    )


def output(call: Call) -> Response:
    return call.part("parts/output.html", lines=call.site.screens.lines(call.lab, call.number("session")))


def send(call: Call) -> Response:
    def work(operation: Operation, lab: Lab) -> Done:
        return sent(operation.finish(lab.send(call.text("message"), conversation=True)), "your message")

    return call.start_in_lab("Sending the message", work)


def sent(result: views.SendResult, what: str) -> Done:
    message = f"The tool had ended, so it was started again with {what}." if result.resumed else f"Sent {what}."
    return Done(message, f"/labs/{result.id}")


def stop(call: Call) -> Response:
    def work(_operation: Operation, lab: Lab) -> Done:
        (lab.cancel if call.word("run") else lab.stop)()
        return Done("Stopped. Its work so far is kept.", f"/labs/{lab.id}")

    return call.start_in_lab("Stopping the tool", work)


def allow(call: Call) -> Response:
    def work(_operation: Operation, lab: Lab) -> Done:
        offered = (one for one in lab.network().allowable if one.target == call.text("target"))
        if not (refusal := next(offered, None)) or not refusal.host:
            raise UsageError("That host is no longer refused.", "Open the page afresh.")
        public, private = ([], [refusal.host]) if refusal.private else ([refusal.host], [])
        opened = lab.network(allow_host=public, allow_private_host=private, remember=bool(call.word("remember"))).opened
        return Done(f"Allowed {refusal.host}." if opened else f"{refusal.host} stays refused.", f"/labs/{lab.id}")

    return call.start_in_lab("Allowing the host", work)


def rewind(call: Call) -> Response:
    def work(_operation: Operation, lab: Lab) -> Done:
        done = lab.rewind(call.required_number("revision"))
        undo = f" A rewind to revision {done.previous} undoes that." if done.changed else ""
        message = f"Rewound to revision {done.rewound_to}, which changed {counted(len(done.changed), 'file')}.{undo}"
        return Done(f"{message} The tool has not been told.", f"/labs/{lab.id}")

    return call.start_in_lab("Rewinding", work)


def fork(call: Call) -> Response:
    def work(_operation: Operation, lab: Lab) -> Done:
        forked = lab.fork(at=call.number("revision"))
        return Done(f"This is a new lab, forked from {lab.id}. A message starts its tool.", f"/labs/{forked.id}")

    return call.start_in_lab("Forking", work)


def confirm_destroy(call: Call) -> Response:
    return call.part("dialogs/destroy.html", lab=call.lab.inspect(fetch=False), drafts=call.lab.comments.drafts())


def destroy(call: Call) -> Response:
    def work(operation: Operation, lab: Lab) -> Done:
        if lab.destroy(answers=operation.accepted_losses).destroyed:
            return Done(f"Lab {lab.id} is destroyed.", "/")
        return Done("The lab is kept.", f"/labs/{lab.id}")

    return call.start_in_lab("Destroying the lab", work)


ROUTES = [
    ("GET", "/labs/{lab}", page),
    ("GET", "/labs/{lab}/output", output),
    ("POST", "/labs/{lab}/send", send),
    ("POST", "/labs/{lab}/stop", stop),
    ("POST", "/labs/{lab}/allow", allow),
    ("POST", "/labs/{lab}/rewind", rewind),
    ("POST", "/labs/{lab}/fork", fork),
    ("GET", "/labs/{lab}/destroy", confirm_destroy),
    ("POST", "/labs/{lab}/destroy", destroy),
]
