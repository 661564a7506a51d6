"""A watcher's work: following one sandbox's activity, refusals and files, and recording them."""

import logging
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from msgspec import structs

from patchlab.engine.containers import ContainerState
from patchlab.errors import PatchlabError
from patchlab.labs.activity import exists, has_prompt, read_signals, sized
from patchlab.labs.lab import Lab
from patchlab.labs.notifications import Notifier
from patchlab.labs.signals import LONG_AGO, Tracker
from patchlab.records import activity as records
from patchlab.records.activity import Look, Observation
from patchlab.records.lab import SandboxRecord, Signals
from patchlab.sandbox.payload import RESULTS, SIGNAL_FILE, result_volume
from patchlab.sandbox.terminal import titles_in

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.2
_ASK_SECONDS = 1  # Between two questions to Podman, where this machine's own files do not have the answer.
_RECHECK_SECONDS = 30  # Another process may get the id of the sandbox's.
_CATCH_UP_SECONDS = 15
_JOIN_SECONDS = 2


def observe(
    lab: Lab, sandbox: SandboxRecord, interval: float, notifier: Notifier, wait: Callable[[float], bool]
) -> None:
    """Until the sandbox stops, or `wait`, which sleeps for some seconds, returns True. The caller holds the lock."""
    earlier = records.load(lab.folder)
    records.discard(lab.folder)
    while (state := lab.context.engine.containers.state(sandbox.container)) and not state.running:
        if state.started or wait(_TICK_SECONDS):
            return
    if state:
        _Observer(lab, sandbox, state, earlier, notifier).run(interval, wait)


class _Observer:
    def __init__(
        self, lab: Lab, sandbox: SandboxRecord, state: ContainerState, earlier: Observation | None, notifier: Notifier
    ) -> None:
        self._lab, self._sandbox, self._notifier, self._engine = lab, sandbox, notifier, lab.context.engine
        self._signals = sandbox.signals if sandbox.launched and not has_prompt(lab) else None
        self._tracker = Tracker(self._signals or Signals())
        self._lock = threading.Lock()  # For the tracker and the observation.
        self._over, self._look_now = threading.Event(), threading.Event()
        # An earlier watcher's record says what the user has been told.
        known = earlier if earlier and earlier.container == sandbox.container else None
        self._seen = structs.replace(
            known or Observation(container=sandbox.container),
            pid=state.pid if self._engine.connection.socket and exists(state.pid) else None,
            signal_file=self._signal_file(),
        )
        self._place = 0

    def run(self, interval: float, wait: Callable[[float], bool]) -> None:
        fetched = self._sandbox.fetched
        self._update(look=(self._seen.look or Look(fetched, fetched)) if interval else None)
        checkpoints = self._start(self._keep_checkpointing, interval) if interval else None
        try:
            if self._sandbox.gateway and self._lab.options.network == "allowlist":
                self._start(self._follow_refusals)
            self._catch_up()
            self._keep_recording(wait)
        finally:
            self._over.set()
            self._look_now.set()
            if checkpoints:
                checkpoints.join(_JOIN_SECONDS)

    def _signal_file(self) -> str | None:
        if not (self._sandbox.launched and self._sandbox.has_result_volume and self._engine.connection.socket):
            return None
        place = self._engine.volumes.mountpoint(result_volume(self._sandbox.container))
        return str(Path(place, SIGNAL_FILE)) if place and os.access(place, os.X_OK) else None

    def _catch_up(self) -> None:
        self._read_signals(LONG_AGO)
        if self._signals and not self._seen.signal_file:
            self._follow(self._follow_signals)
        if self._signals and self._signals.titles and self._sandbox.terminal:
            self._follow(self._follow_titles)

    def _follow(self, source: Callable[[threading.Event], None]) -> None:
        """Returns once the source has given what came before now."""
        caught_up = threading.Event()
        self._start(self._repeat, lambda: source(caught_up))
        caught_up.wait(_CATCH_UP_SECONDS)

    def _keep_recording(self, wait: Callable[[float], bool]) -> None:
        saved, asked = None, time.monotonic()
        while True:
            self._read_signals(now := time.monotonic())
            self._note_activity(now)
            try:
                if saved != (seen := self._seen):
                    records.save(self._lab.folder, seen)
                    saved = seen
                is_there = seen.pid and exists(seen.pid)
                if now > asked + (_RECHECK_SECONDS if is_there else _ASK_SECONDS):
                    asked = now
                    if not self._engine.containers.is_running(self._sandbox.container):
                        return
            except (PatchlabError, OSError) as error:  # An old record must not pass for a present one.
                log.debug("The watcher carries on after this: %s", error)
                records.discard(self._lab.folder)
                saved = None
            if wait(_TICK_SECONDS):
                return

    def _note_activity(self, now: float) -> None:
        with self._lock:
            before, after = self._seen.activity, self._tracker.activity(now) if self._signals else None
            has_stopped = before == "working" and after in ("waiting", "idle")
            self._seen = structs.replace(
                self._seen, activity=after, has_ended=self._tracker.has_ended, turns=self._seen.turns + has_stopped
            )
        if has_stopped:
            self._look_now.set()
        if after == "waiting" != before:
            self._notifier.waiting()
        elif has_stopped and (self._seen.turns > 1 or not self._tracker.is_starting):
            self._notifier.turn_finished()

    def _read_signals(self, now: float) -> None:
        if self._seen.signal_file:
            words, self._place = read_signals(self._seen.signal_file, self._place)
            with self._lock:
                for word in words:
                    self._tracker.hear(word, now)

    def _follow_signals(self, caught_up: threading.Event) -> None:
        """Where Podman's storage cannot be read."""
        script = 'touch "$0"; [ -s "$0" ] || echo; tail -n 1 -f "$0" & read -r _; kill $!'
        command = ["sh", "-c", script, f"{RESULTS}/{SIGNAL_FILE}"]
        with self._engine.commands.open_pipes(self._sandbox.container, command) as client:
            assert client.stdout
            try:
                with self._lab.context.cancellation.on_cancel(client.kill):
                    while line := client.stdout.readline(100):
                        with self._lock:
                            self._tracker.hear(line.decode(errors="replace").strip(), time.monotonic())
                        caught_up.set()
            finally:
                client.kill()

    def _follow_titles(self, caught_up: threading.Event) -> None:
        """Podman's log always starts from the beginning, and old titles must not pass for new ones."""
        containers, name, known = self._engine.containers, self._sandbox.container, 0
        for title, end in titles_in(containers.output(name)):
            known = end
            with self._lock:
                self._tracker.see(title, LONG_AGO)
        caught_up.set()
        for title, end in titles_in(containers.output(name, follow=True)):
            if self._over.is_set():
                return
            if end > known:
                with self._lock:
                    self._tracker.see(title, time.monotonic())

    def _follow_refusals(self) -> None:
        from patchlab.gateway.gateway import Gateway

        assert self._sandbox.gateway
        gateway = Gateway(self._engine, self._sandbox.gateway)
        state = self._engine.containers.state(gateway.record.containers[0])
        path = state.log if state and self._engine.connection.socket else None

        def look() -> None:
            size, started = sized(path) if path else None, time.monotonic()
            if size is None or size != self._seen.gateway_log:
                refused = [one for one in gateway.contacts() or () if one.verdict in ("not_allowed", "private")]
                known = {one.target for one in self._seen.refused}
                self._update(refused=refused, gateway_log=size)
                self._notifier.refused(sorted({one.target for one in refused} - known))
                self._over.wait(20 * (time.monotonic() - started))  # A long log is read less often.

        self._repeat(look)

    def _keep_checkpointing(self, interval: float) -> None:
        try:
            self._look_now.wait(0 if self._seen.turns > self._seen.saved_turns else interval)
            if self._over.is_set():
                return
            from patchlab.labs.automatic_checkpoints import Checkpointer

            checkpointer = Checkpointer(Lab(self._lab.context, self._lab.id), self._sandbox.container, interval)
            while not self._over.is_set():
                self._look_now.clear()
                turns = self._seen.turns
                if not (outcome := checkpointer.look()):
                    return
                pause = outcome.pause
                if not outcome.was_busy:
                    self._update(saved_turns=turns, look=outcome.look or self._seen.look)
                elif turns > self._seen.saved_turns:
                    pause = min(pause, _ASK_SECONDS)
                self._look_now.wait(pause)
        finally:
            self._update(look=None)

    def _update(self, **fields: Any) -> None:
        with self._lock:
            self._seen = structs.replace(self._seen, **fields)

    def _repeat(self, work: Callable[[], None]) -> None:
        _quietly(work)
        while not self._over.wait(_ASK_SECONDS):
            _quietly(work)

    def _start(self, work: Callable[..., None], *arguments: object) -> threading.Thread:
        thread = threading.Thread(target=_quietly, args=(work, *arguments), daemon=True)
        thread.start()
        return thread


def _quietly(work: Callable[..., None], *arguments: object) -> None:
    """A stream that is cut off raises whatever its HTTP library likes, and nothing may print over the tool's screen."""
    try:
        work(*arguments)
    except Exception:
        log.debug("A part of the watcher has failed:", exc_info=True)
