"""Adding system packages to a .patchlab.json, without costing the user's trust in it or gaining any for other files."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from patchlab.context import Context
from patchlab.planning.project_files import read_project_files
from patchlab.records.storage import replacing
from patchlab.settings.documents import invalid
from patchlab.settings.json_editing import with_items
from patchlab.settings.project import FILE_NAME, parse_project
from patchlab.tools.discovery import discover


def add_packages(context: Context, folder: Path, roots: Sequence[Path], packages: Sequence[str]) -> bool:
    """Returns whether the file is trusted afterwards."""
    files, tools, path = read_project_files(context, [folder]), discover(context, roots), folder / FILE_NAME
    old = files.projects[folder]
    text = with_items(old.content.decode() if old else "", ["requirements", "system_packages"], packages)
    new = parse_project(folder, text.encode())
    before = files.trust_requests(context, tools)
    untrusted = [one for one in before if one.status != "trusted"]
    if not path.resolve().is_relative_to(folder):
        raise invalid(path, "it is a link to a file elsewhere, so it is left as it is")
    try:
        mode = path.stat().st_mode if old else 0o644
        with replacing(path.resolve()) as file:
            file.write(new.content)
        path.chmod(mode)
    except OSError as error:
        raise invalid(path, f"it cannot be written ({error.strerror})") from error
    # The consent is to the bytes that were read above, whatever the files hold by now.
    after = replace(files, projects={**files.projects, folder: new}).trust_requests(context, tools)
    changed = [one for one in after if one.digest not in {earlier.digest for earlier in before}]
    if any(one.digest not in {later.digest for later in after} for one in untrusted):
        return False
    for request in changed:
        request.grant()
    return True
