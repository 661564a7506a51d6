"""Following an operation, answering its questions, and cancelling it."""

from starlette.responses import Response

from patchlab.errors import PatchlabError
from patchlab.web.calls import Call
from patchlab.web.operations import Operation


def unfinished(call: Call) -> Response:
    return call.part("parts/operations.html", operations=call.site.operations.unfinished())


def follow(call: Call) -> Response:
    return call.follow(_operation(call))


def answer(call: Call) -> Response:
    operation, hosts = _operation(call), call.text("hosts").replace(",", " ").lower().split()
    operation.answer(call.required_number("round"), yes=call.text("answer") == "yes", hosts=hosts)
    return call.follow(operation)


def seen(call: Call) -> Response:
    _operation(call).is_seen = True
    return Response(status_code=204)


def cancel(call: Call) -> Response:
    (operation := _operation(call)).cancel()
    return call.follow(operation)


def _operation(call: Call) -> Operation:
    if not (operation := call.site.operations.find(call.request.path_params["operation"])):
        raise PatchlabError("unknown_operation", "That is no longer known.", "Open the page afresh.")
    return operation


ROUTES = [
    ("GET", "/operations", unfinished),
    ("GET", "/operations/{operation}", follow),
    ("POST", "/operations/{operation}/answer", answer),
    ("POST", "/operations/{operation}/seen", seen),
    ("POST", "/operations/{operation}/cancel", cancel),
]
