"""Waiting for labs to stop working."""

import math
import time
from collections.abc import Sequence

from patchlab.context import Context
from patchlab.errors import PatchlabError, name_some
from patchlab.labs.activity import activity_of, observation_of
from patchlab.labs.lab import Lab
from patchlab.labs.recovery import recover
from patchlab.records import runs


class WaitTimedOut(PatchlabError):
    def __init__(self, labs: Sequence[Lab], seconds: float) -> None:
        names = name_some([lab.name or lab.id for lab in labs])
        message = f"Still working after {seconds:g} s: {names}."
        super().__init__("wait_timeout", message, "Nothing was stopped. Wait again.")


class Wait:
    def __init__(self, context: Context, ids: Sequence[str], *, every: bool, timeout: float | None) -> None:
        self._context, self._ids, self._every, self._timeout = context, [*ids], every, timeout
        self._deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        self._warned: set[str] = set()

    def stopped_labs(self) -> list[Lab] | None:
        """Those that have stopped working, if that is enough. Otherwise it pauses, and returns None."""
        labs, busy = list[Lab](), list[Lab]()
        for lab_id in [*self._ids]:
            try:
                busy += [lab] if self._is_busy(lab := Lab(self._context, lab_id)) else []
                labs.append(lab)
            except PatchlabError as error:
                if error.code != "unknown_lab":
                    raise
                self._ids.remove(lab_id)
                self._context.warn("lab_destroyed", f"Lab {lab_id} has been destroyed, so it is not waited for.")
        if not busy or (len(busy) < len(labs) and not self._every):
            return [lab for lab in labs if lab not in busy]
        if (left := self._deadline - time.monotonic()) <= 0:
            raise WaitTimedOut(busy, self._timeout or 0)
        self._context.cancellation.sleep(min(left, 0.1 if all(map(observation_of, busy)) else 0.4))
        return None

    def _is_busy(self, lab: Lab) -> bool:
        if lab.id in runs.tickets(self._context):
            return True
        if lab.sandbox and lab.sandbox.live and not observation_of(lab):
            lab.is_running()  # This raises where Podman does not answer, which recovery would only warn of.
            recover([lab])
            lab.reload()
        if not (lab.sandbox and lab.sandbox.live):
            return lab.is_session_locked()  # A command is about to start it.
        if not lab.sandbox.launched:
            return False
        seen = observation_of(lab)
        if not (lab.sandbox.signals or lab.sessions[-1].prompt or lab.id in self._warned):
            self._warned.add(lab.id)
            message = f"{lab.options.tool} does not say what it is doing, so lab {lab.name or lab.id} counts as working"
            self._context.info("activity_unknown", f"{message} until it ends.")
        is_saving = bool(seen and seen.look and seen.saved_turns < seen.turns)
        return is_saving or activity_of(lab) not in ("waiting", "idle")
