"""The jobs behind `wait` and `send`."""

from collections.abc import Sequence

from patchlab.api import views
from patchlab.api.jobs import Job
from patchlab.api.keywords import Keywords
from patchlab.api.lab_views import lab_summaries
from patchlab.api.recovery import find_lab
from patchlab.context import Context
from patchlab.labs.lab import Lab
from patchlab.records import runs


def wait_job(
    context: Context, references: Sequence[str], *, every: bool, timeout: float | None
) -> Job[list[views.LabSummary]]:
    from patchlab.labs.waiting import Wait

    def run(context: Context) -> list[views.LabSummary]:
        ids = [*dict.fromkeys(find_lab(context, one) for one in references)]
        wait = Wait(context, ids, every=every, timeout=timeout)
        while (labs := wait.stopped_labs()) is None:
            if runs.tickets(context).keys() & ids:
                from patchlab.pipeline.queue import restart_dead_workers

                restart_dead_workers(context)
        return lab_summaries(context, labs)

    return Job(context, run)


def send_job(context: Context, lab_id: str, text: str, *, conversation: bool) -> Job[views.SendResult]:
    from patchlab.labs.sending import checked_message

    message = checked_message(text)
    return Job(context, lambda context: send_message(Lab(context, lab_id), message, conversation=conversation))


def send_message(lab: Lab, message: str, *, conversation: bool) -> views.SendResult:
    from patchlab.labs.sending import send_to_new_tool, send_to_running_tool, sending

    with sending(lab):
        if resumed := not send_to_running_tool(lab, message):
            from patchlab.api.requests import session_request
            from patchlab.labs.resume import resume

            given = Keywords({"prompt": message, "detach": True, "conversation": conversation})
            resume(lab, session_request(lab.context, given, (), None))
            if lab.sandbox_sessions[0].prompt is None:
                send_to_new_tool(lab, message)
    return views.SendResult(lab.id, len(lab.sessions), resumed)
