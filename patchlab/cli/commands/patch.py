import logging
import shutil
import sys
import tempfile
from pathlib import Path

import click

from patchlab.cli.arguments import PATH, find_lab, json_option, lab_argument, patchlab_command
from patchlab.cli.output import answer_json, say
from patchlab.cli.pager import page_patch
from patchlab.cli.summary import warn_if_not_accepted
from patchlab.labs.review import current, find_repository, spans, write_patches

log = logging.getLogger(__name__)


@patchlab_command()
@lab_argument
@click.option("-o", "--output", type=PATH, help="Write the patch to this file.")
@click.option("--session", type=int, metavar="N", help="Only what this session did, applied or not.")
@click.option("--repository", type=PATH, help="Only this repository's patch.")
@json_option
def command(lab: str | None, output: Path | None, session: int | None, repository: Path | None, as_json: bool) -> None:
    """Write LAB's unapplied work, extracted or not, as a patch that plain `git apply` takes.

    \b
      patchlab patch
      patchlab patch 3f2a --repository ../api -o api.patch
    """
    found = current(find_lab(lab))
    warn_if_not_accepted(found.id)
    chosen = find_repository(found, repository) if repository else None
    with tempfile.TemporaryFile(dir=found.folder) as patch:
        written = write_patches(found, spans(found, session), chosen, patch)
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
    if not written:
        say("No changes.")
    elif written > 1:
        log.warning(
            "This holds several repositories' patches, so `git apply` refuses it. "
            "--repository chooses one; `patchlab apply TARGET FILE` takes only the target's part."
        )
