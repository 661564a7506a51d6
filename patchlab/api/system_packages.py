"""Adding the system packages that a lab's tool installed to its project's .patchlab.json."""

import json
from pathlib import Path

from patchlab.api import views
from patchlab.errors import PatchlabError
from patchlab.labs.lab import Lab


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


def add_to_project(lab: Lab) -> bool:
    from patchlab.planning.adding_packages import add_packages

    if not ((offer := package_offer(lab)) and offer.can_add):
        raise PatchlabError("nothing_to_add", f"Lab {lab.id} has no packages to add.", "Edit the file by hand.")
    roots = [Path(one.root) for one in lab.top_level]
    return add_packages(lab.context, Path(offer.file).parent, roots, offer.packages)
