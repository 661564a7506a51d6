"""The process that executes one run: `python -m patchlab.pipeline.worker ID`, with the values of -e on stdin."""

import json
import signal
import sys
import traceback
from contextlib import suppress
from dataclasses import replace

from patchlab import events
from patchlab.context import Context
from patchlab.errors import ConsentRequired, PatchlabError
from patchlab.labs.lab import Lab
from patchlab.labs.notifications import Notifier
from patchlab.pipeline.ending import end_run
from patchlab.pipeline.stages import files_changed
from patchlab.pipeline.state_machine import run_to_end
from patchlab.records import runs
from patchlab.tools.trust import TRUST_VARIABLES

_MAX_RESTARTS = 3


class _Log:
    """Writes events to stderr, which is the run's log, and drops those that each stage repeats."""

    def __init__(self) -> None:
        self._seen: set[events.Event] = set()

    def __call__(self, event: events.Event) -> None:
        match event:
            case events.BuildOutput() | events.ImageReady(cached=True) | events.Warning(code="recipe_skipped"):
                pass
            case _ if isinstance(event, events.RunProgress) or event not in self._seen:
                self._seen.add(event)
                print(event, file=sys.stderr)


def main(lab_id: str) -> None:
    # From `cancel`, or as the machine shuts down. Either way, somebody else decides what becomes of the run.
    signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
    context = Context.of_process()
    # Only the consent that was given when the run was queued counts.
    environment = {name: value for name, value in context.environment.items() if name not in TRUST_VARIABLES}
    context = replace(context, environment=environment, emit=_Log())
    with Lab(context, lab_id).hold_session_lock():
        run, hint = runs.load(context, lab_id), f"See {runs.log_file(context, lab_id)}."
        context.trust.accepted.update(run.consents)
        try:
            if runs.cancel_file(context, lab_id).exists():
                end_run(context, run, "cancelled")
            elif run.restarts > _MAX_RESTARTS:
                raise PatchlabError("worker_lost", f"It was cut off {run.restarts} times.", hint)
            else:
                run_to_end(context, run, json.loads(sys.stdin.read() or "{}"))
        except ConsentRequired:
            end_run(context, run, "failed", files_changed())
        except PatchlabError as error:
            for line in error.details.splitlines():
                context.emit(events.RunProgress(lab_id, f"  | {line}"))
            end_run(context, run, "failed", error)
        except Exception as error:
            traceback.print_exc()
            code = "system" if isinstance(error, OSError) else "internal"
            end_run(context, run, "failed", PatchlabError(code, f"{type(error).__name__}: {error}", hint))
    if run.state != "cancelled":
        with suppress(PatchlabError):  # It may have been destroyed already.
            (notifier := Notifier(Lab(context, lab_id), None)).run_ended(run.state)
            notifier.finish()


if __name__ == "__main__":
    main(sys.argv[1])
