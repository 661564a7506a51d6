import json
from pathlib import Path

import click

from patchlab.cli.arguments import PATH, json_option, patchlab_command
from patchlab.cli.output import answer_json, say
from patchlab.labs.requirements import read_requirements
from patchlab.labs.survey import survey
from patchlab.settings.project import FILE_NAME, RETRIES, STAGE_MINUTES, RunSettings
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


@patchlab_command()
@click.argument("source", type=PATH, default=".")
@json_option
def command(source: Path, as_json: bool) -> None:
    """Say what Patchlab detects in SOURCE, and write a .patchlab.json there in which to add to it or overrule it.
    Most projects need none. An existing file is left as it is."""
    (found,) = resolve_sources([(source, None)])
    requirements = read_requirements([found.host.root, found.path])
    needs = survey(found, requirements)
    for line in list(needs.describe()) or ["No language was detected."]:
        say(line)
    if recipe := requirements.recipes.get(found.path):
        say(f"{recipe.path} describes the image.")
    path = found.path / FILE_NAME
    if written := not path.exists() and not path.is_symlink():
        path.write_text(json.dumps(_STARTER, indent=2) + "\n")
    say(f"Wrote {path}." if written else f"{path} is there already.")
    if as_json:
        projects = [
            {
                "folder": one.folder.at,
                "language": one.language,
                "manager": one.finding.manager,
                "test": one.finding.test,
            }
            for one in needs.projects
        ]
        detected = {
            "projects": projects,
            "packages": sorted(needs.packages | needs.suggested),
            "services": [*needs.services],
        }
        answer_json({"path": str(path), "written": written, **detected})
