from pathlib import Path
from typing import IO, Any

import click

from patchlab.cli.arguments import PATH, json_option, patchlab_command, trust_flags
from patchlab.cli.bench_flags import folder_argument, name_option, pool_flags, tasks_option
from patchlab.cli.bench_runs import answer_run, with_progress


@patchlab_command()
@folder_argument
@click.option(
    "--patch", type=click.File("rb"), metavar="FILE", help="A patch for the one task that --task names, or `-`."
)
@click.option("--predictions", type=PATH, metavar="FILE", help="Patches in SWE-bench's format, as .jsonl or .json.")
@tasks_option
@name_option
@pool_flags
@trust_flags
@json_option
def command(folder: Path, patch: IO[bytes] | None, as_json: bool, **flags: Any) -> int:
    """Grade patches that were made elsewhere. They become a run like any other.

    \b
      patchlab bench grade tasks --task 9c4dfdae --patch mine.patch
      patchlab bench grade tasks --predictions predictions.jsonl
    """
    if patch:  # One byte past the limit is enough for it to be refused.
        flags |= {"patch": patch.read(16 * 2**20 + 1), "name": flags["name"] or Path(patch.name).name[:80]}
    return answer_run(with_progress(lambda bench: bench.grade(folder, **flags)), as_json=as_json)
