"""The jobs behind `create` and `resume`."""

from collections.abc import Callable

from patchlab import events
from patchlab.api import views
from patchlab.api.jobs import Job, JobCancelled
from patchlab.api.keywords import Keywords
from patchlab.api.lab_views import session_view
from patchlab.api.recovery import recovered_labs
from patchlab.api.requests import (
    added_sources,
    parse_lab_name,
    session_request,
    sources_of_new_lab,
    starting_point,
    with_start,
)
from patchlab.context import Context
from patchlab.errors import PatchlabError, UsageError
from patchlab.labs.create import create
from patchlab.labs.lab import Lab
from patchlab.labs.resume import resume
from patchlab.labs.sending import checked_message, send_to_new_tool
from patchlab.labs.session import SessionCancelled
from patchlab.settings.values import parse_command


def create_job(context: Context, given: Keywords) -> Job[views.SessionResult]:
    request = session_request(context, given, sources_of_new_lab(context, given), given.one("name", parse_lab_name))
    point, issue = starting_point(context, given), given.one("issue", str)
    message = checked_message(request.prompt) if request.conversation else None

    def start(context: Context) -> Lab:
        recovered_labs(context)
        lab = create(context, with_start(context, request, point, issue))
        if message and lab.sessions[0].prompt is None:
            with lab.editing():
                lab.note_task(message)
            try:
                send_to_new_tool(lab, message)
            except PatchlabError as error:
                context.warn("task_not_sent", f"{error.message} The task is kept with the lab. {error.hint}")
        return lab

    return _session_job(context, given, start)


def resume_job(context: Context, given: Keywords, lab_id: str) -> Job[views.SessionResult]:
    request = session_request(context, given, added_sources(context, given), None)

    def start(context: Context) -> Lab:
        resume(lab := Lab(context, lab_id), request, given["onto"])
        return lab

    return _session_job(context, given, start)


def _session_job(context: Context, given: Keywords, start: Callable[[Context], Lab]) -> Job[views.SessionResult]:
    if (tests := given.many("test", parse_command)) and not given["verify"]:
        raise UsageError("--test is for --verify.", "Pass both.")

    def run(context: Context) -> views.SessionResult:
        try:
            lab = start(context)
        except SessionCancelled as cancelled:
            raise JobCancelled(session_view(cancelled.lab)) from None
        verification = None
        if not (lab.sandbox and lab.sandbox.live):
            context.emit(events.SessionEnded(lab.id, len(lab.sessions)))
            if given["verify"]:
                from patchlab.api.verification import verify_session

                verification = verify_session(lab, tests)
        return views.extended(views.SessionResult, session_view(lab), verification=verification)

    return Job(context, run)
