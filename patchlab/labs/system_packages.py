"""Installing the system packages that a lab's tool asks for, and recording them."""

from collections.abc import Sequence

from patchlab.engine import capacity
from patchlab.labs.lab import Lab
from patchlab.sandbox.installer import InstallerSpec
from patchlab.sandbox.package_requests import PackageServer


def keep_installing(lab: Lab, container: str) -> None:
    """Until that sandbox stops, or the call is cancelled."""
    sandbox, first = lab.open_sandbox(), lab.sandbox_sessions[0]
    # A sandbox of format 1 has neither that volume nor `sudo`.
    if sandbox.name != container or not sandbox.record.has_result_volume or not (state := sandbox.state()):
        return

    def record(packages: Sequence[str]) -> None:
        with lab.editing():
            lab.note_installed(packages)

    gateway, limits = sandbox.record.gateway, capacity.enforceable(lab.context, first.limits)
    denied = gateway.denied if gateway and lab.options.network == "allowlist" else None
    spec = InstallerSpec(container, lab.id, sandbox.record.image, state.user, limits, denied)
    PackageServer(sandbox, spec, lab.session_folder(first.number), record).serve()
