from pathlib import Path
from typing import IO, Any

import click

from patchlab.bench.running import grade_patches, select
from patchlab.bench.suite import Suite
from patchlab.bench.task import PATCH_BYTES
from patchlab.cli.arguments import PATH, json_option, patchlab_command
from patchlab.cli.bench_flags import confirm_of, name_option, pool_flags, suite_argument, tasks_option, trust_flags
from patchlab.cli.bench_runs import answer_predictions, answer_run, manner_of
from patchlab.errors import UsageError


@patchlab_command()
@suite_argument
@click.option(
    "--patch", type=click.File("rb"), metavar="FILE", help="A patch for the one task that --task names, or `-`."
)
@click.option("--predictions", type=PATH, metavar="FILE", help="Patches in SWE-bench's format, as .jsonl or .json.")
@tasks_option
@name_option
@pool_flags
@trust_flags
@json_option
def command(suite: Suite, patch: IO[bytes] | None, predictions: Path | None, as_json: bool, **flags: Any) -> int:
    """Grade patches that were made elsewhere. They become a run like any other.

    \b
      patchlab bench grade tasks --task 9c4dfdae --patch mine.patch
      patchlab bench grade tasks --predictions predictions.jsonl
    """
    if bool(patch) == bool(predictions):
        raise UsageError("Say what to grade.", "Pass either --patch or --predictions.")
    ids, manner = suite.find(flags["tasks"]), manner_of(flags)
    if predictions:
        return answer_predictions(suite, ids, predictions, flags["name"], manner, confirm_of(flags), as_json=as_json)
    assert patch
    if len(ids) > 1:
        raise UsageError("A patch is for one task.", "Name it with --task.")
    if len(content := patch.read(PATCH_BYTES + 1)) > PATCH_BYTES:
        raise UsageError(f"{patch.name} is over 16 MiB.", "Give a smaller patch.")
    content += b"\n" if content and not content.endswith(b"\n") else b""
    name = flags["name"] or Path(patch.name).name
    chosen = select(suite, ids, confirm_of(flags))
    graded = grade_patches(suite, chosen, {(ids[0], 1): content}, name, manner, from_root=False)
    return answer_run(graded, {}, as_json=as_json)
