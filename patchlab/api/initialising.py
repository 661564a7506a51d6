"""`init`: what a project would get, and its starter file."""

import json
from pathlib import Path

from patchlab.api.views import View
from patchlab.context import Context
from patchlab.planning.project_files import read_project_files
from patchlab.planning.recipe_choice import choose_recipe, describe_recipe
from patchlab.planning.survey import survey
from patchlab.settings.project import FILE_NAME, RETRIES, STAGE_MINUTES, RunSettings
from patchlab.tools.discovery import discover
from patchlab.workspace.sources import resolve_sources

_STARTER = {
    "requirements": {"system_packages": [], "services": [], "volume_mounts": [], "environment_variables": {}},
    "ignore_detected": [],
    "run": {
        "retries": RETRIES,
        "timeout": f"{STAGE_MINUTES}m",
        "token_budget": None,
        "tests": [],
        **{str(role): {"tool": None, "prompt": ""} for role in RunSettings().roles},
    },
}


class DetectedProject(View, frozen=True):
    folder: str
    language: str
    manager: str
    test: str | None


class InitResult(View, frozen=True):
    path: str
    written: bool
    projects: list[DetectedProject]
    packages: list[str]
    services: list[str]


def initialise(context: Context, source: Path) -> InitResult:
    (found,) = resolve_sources(context, [(source, None)])
    files = read_project_files(context, [found.host.root, found.path])
    needs, path = survey(found, files), found.path / FILE_NAME
    for line in list(needs.describe()) or ["No language was detected."]:
        context.info("detected", line)
    if chosen := choose_recipe(context, [found], files, ()):
        for line in describe_recipe(chosen[0]):
            context.info("recipe_used", f"  {line}")
    for request in files.trust_requests(context, discover(context, [found.host.root])):
        if request.status != "trusted":
            outcome = "goes without" if request.optional else "refuses to start"
            message = f"{request.subject} is not trusted yet. `create` asks at a terminal, and elsewhere {outcome}."
            context.info("untrusted", f"{message} {request.remedy}.")
    if written := not path.exists() and not path.is_symlink():
        path.write_text(json.dumps(_STARTER, indent=2) + "\n")
    projects = [
        DetectedProject(one.folder.at, one.language, one.finding.manager, one.finding.test) for one in needs.projects
    ]
    return InitResult(str(path), written, projects, sorted(needs.packages | needs.suggested), [*needs.services])
