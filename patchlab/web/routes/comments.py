"""Saving comments on lines, and sending them to the tool."""

from starlette.responses import Response

from patchlab.api.comments import Comment
from patchlab.api.lab import Lab
from patchlab.web.calls import Call
from patchlab.web.operations import Done, Operation
from patchlab.web.routes.lab import sent


def drafts(call: Call) -> Response:
    return call.part("dialogs/comments.html", lab=call.lab, drafts=call.lab.comments.drafts())


def save(call: Call) -> Response:
    path, line, code, text = call.text("path"), call.required_number("line"), call.text("code"), call.text("text")
    call.lab.comments.save(Comment(path, "old" if call.text("side") == "old" else "new", line, code, text))
    return Response(status_code=204)


def send(call: Call) -> Response:
    def work(operation: Operation, lab: Lab) -> Done:
        return sent(operation.finish(lab.comments.send(call.text("note"))), "your comments")

    return call.start_in_lab("Sending the comments", work)


ROUTES = [
    ("GET", "/labs/{lab}/comments", drafts),
    ("POST", "/labs/{lab}/comments", save),
    ("POST", "/labs/{lab}/comments/send", send),
]
