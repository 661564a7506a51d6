"""Adding the system packages that a lab's tool installed to its project's .patchlab.json."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

from patchlab.api import views
from patchlab.api.jobs import one_call
from patchlab.errors import PatchlabError
from patchlab.labs.lab import Lab

if TYPE_CHECKING:
    from patchlab.api.client import Patchlab


def package_offer(lab: Lab) -> views.PackageOffer | None:
    from patchlab.settings.project import FILE_NAME, load_project

    roots = [Path(one.root) for one in lab.top_level]
    mounted = [Path(one.root, mount.prefix) for one in lab.top_level for mount in one.mounts]
    folders = [*([Path(lab.options.project)] if lab.options.project else []), *mounted, *roots]
    folder = next((one for one in folders if (one / FILE_NAME).exists()), roots[0])
    try:
        named = {at: file.project.requirements.system_packages for at in folders if (file := load_project(at))}
        can_add = not lab.options.pull_request and folder.is_dir()
    except PatchlabError:
        named, can_add = {}, False
    if not (new := [one for one in lab.installed_packages if all(one not in names for names in named.values())]):
        return None
    line = f'"system_packages": {json.dumps([*named.get(folder, ()), *new])}'
    return views.PackageOffer(new, str(folder / FILE_NAME), line, can_add)


def add_to_project(client: "Patchlab", lab_id: str) -> bool:
    """Take up the offer in the lab's summary. Returns whether the folder's files are trusted afterwards."""
    from patchlab.planning.adding_packages import add_packages

    with one_call(client._context()) as context:
        offer = package_offer(lab := Lab(context, lab_id))
        if not (offer and offer.can_add):
            raise PatchlabError("nothing_to_add", f"Lab {lab_id} has no packages to add.", "Edit the file by hand.")
        return add_packages(context, Path(offer.file).parent, [Path(one.root) for one in lab.top_level], offer.packages)
