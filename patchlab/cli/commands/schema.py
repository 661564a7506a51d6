import click

from patchlab.cli.arguments import json_option, patchlab_command
from patchlab.cli.output import answer_json
from patchlab.settings.configuration import Configuration
from patchlab.settings.project import Project
from patchlab.settings.schemas import schema_of
from patchlab.tools.manifest import Manifest

_MODELS = {"configuration": Configuration, "project": Project, "manifest": Manifest}


@patchlab_command()
@click.argument("file", type=click.Choice(list(_MODELS)))
@json_option
def command(file: str, as_json: bool) -> None:
    """Print the JSON Schema of configuration.yaml, .patchlab.json or a tool manifest, for your editor."""
    answer_json(schema_of(_MODELS[file]))
