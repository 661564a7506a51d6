"""Run AI coding tools in sandboxes, and get their work back as branches and patches. Start with `Patchlab`."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from patchlab import events as events
    from patchlab.api import views as views
    from patchlab.api.client import Patchlab as Patchlab
    from patchlab.api.jobs import Job as Job
    from patchlab.api.jobs import JobCancelled as JobCancelled
    from patchlab.api.lab import Lab as Lab
    from patchlab.context import Streams as Streams
    from patchlab.errors import ConsentRequired as ConsentRequired
    from patchlab.errors import HostsUnknown as HostsUnknown
    from patchlab.errors import PatchlabError as PatchlabError
    from patchlab.errors import WorkWouldBeLost as WorkWouldBeLost

__version__ = "0.1.0"
__all__ = [
    "ConsentRequired",
    "HostsUnknown",
    "Job",
    "JobCancelled",
    "Lab",
    "Patchlab",
    "PatchlabError",
    "Streams",
    "WorkWouldBeLost",
    "__version__",
    "events",
    "views",
]

# Each is imported when it is first used, so that `patchlab --help` loads none.
_PLACES = {
    "Patchlab": "api.client",
    "Lab": "api.lab",
    "Job": "api.jobs",
    "JobCancelled": "api.jobs",
    "Streams": "context",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'patchlab' has no attribute '{name}'")
        if name in ("events", "views"):
            return importlib.import_module("patchlab.api.views" if name == "views" else "patchlab.events")
        return getattr(importlib.import_module(f"patchlab.{_PLACES.get(name, 'errors')}"), name)
