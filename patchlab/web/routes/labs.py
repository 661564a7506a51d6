"""The list of labs."""

from starlette.responses import Response

from patchlab.api import views
from patchlab.web.calls import Call

_NEEDS_YOU, _TO_REVIEW, _WORKING, _FINISHED = _GROUPS = ("Needs you", "Ready for review", "Working", "Finished")


def labs(call: Call) -> Response:
    groups: dict[str, list[views.LabOverview]] = {title: [] for title in _GROUPS}
    found = call.client.overview()
    for one in sorted(found, key=lambda one: (one.lab.activity == "waiting", one.lab.created), reverse=True):
        groups[_group(one.lab)].append(one)
    return call.page("labs.html", groups=groups, needing=len(groups[_NEEDS_YOU]))


def _group(lab: views.LabSummary) -> str:
    if lab.refused or (lab.activity in ("waiting", "idle") and not lab.in_queue):
        return _NEEDS_YOU
    if lab.status == "running" or lab.in_queue:
        return _WORKING
    return _TO_REVIEW if lab.work in ("unapplied", "unextracted") else _FINISHED


ROUTES = [("GET", "/", labs)]
