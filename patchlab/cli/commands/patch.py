import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import click

from patchlab.cli.arguments import PATH, json_option, lab_argument, patchlab_command
from patchlab.cli.client import client
from patchlab.cli.output import answer_json, say
from patchlab.cli.pager import page_patch


@patchlab_command()
@lab_argument
@click.option("-o", "--output", type=PATH, help="Write the patch to this file.")
@click.option("--session", type=int, metavar="N", help="Only what this session did, applied or not.")
@click.option("--revision", type=int, metavar="N", help="Only the unapplied work up to this revision.")
@click.option("--path", metavar="GLOB", multiple=True, help="Only these paths.")
@click.option("--repository", type=PATH, help="Only this repository's patch.")
@json_option
def command(lab: str | None, output: Path | None, as_json: bool, **flags: Any) -> None:
    """Write LAB's unapplied work, extracted or not, as a patch that plain `git apply` takes.

    \b
      patchlab patch
      patchlab patch --path 'docs/' --path '*.md'
      patchlab patch 3f2a --repository ../api -o api.patch
    """
    found = client().lab(lab)
    with tempfile.TemporaryFile() as patch:
        found.write_patch(patch, **flags)
        if not patch.tell():
            say("No changes match --path." if flags["path"] else "No changes.")
        patch.seek(0)
        if output:
            with output.open("wb") as file:
                shutil.copyfileobj(patch, file)
            say(f"Patch written: {output}")
        if as_json:
            text = None if output else patch.read().decode(errors="surrogateescape")
            answer_json({"id": found.id, "path": output and str(output.resolve()), "patch": text})
        elif not output and sys.stdout.isatty():
            page_patch(patch)
        elif not output:
            shutil.copyfileobj(patch, sys.stdout.buffer)
