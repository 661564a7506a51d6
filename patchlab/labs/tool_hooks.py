"""Giving a lab's interactive tool the hooks that report its activity, and noting how to read and type to it."""

from patchlab.records.lab import SandboxRecord, SendKeys, Signals
from patchlab.sandbox.payload import STATE, Payload, shell_file
from patchlab.tools.manifest import Manifest, container_path

SIGNAL_COMMAND = f"{STATE}/activity"


def add_activity_hooks(payload: Payload, manifest: Manifest) -> None:
    if manifest.activity:
        payload.write(SIGNAL_COMMAND, shell_file("activity.sh"), 0o755)
        for file in manifest.activity.files:
            payload.write(container_path(file.path, manifest.home), file.content)


def note_signals(sandbox: SandboxRecord, manifest: Manifest) -> None:
    """The record has them, so that a running lab does not depend on its manifest."""
    sandbox.send_keys = SendKeys(manifest.send_keys.submit, manifest.send_keys.dismiss)
    if manifest.activity:
        titles = manifest.activity.titles
        patterns = {"waiting": titles.waiting, "working": titles.working, "idle": titles.idle}
        given = {name: one for name, one in patterns.items() if one is not None}
        sandbox.signals = Signals(given, has_hooks=bool(manifest.activity.files))
