from pathlib import Path
from typing import Any

import click

from patchlab.api.keywords import ReplayKeywords, refuse_together
from patchlab.cli.arguments import PATH, complete_lab, complete_tool, json_option, patchlab_command, trust_flags
from patchlab.cli.client import client, finish
from patchlab.cli.output import answer, answer_json, say
from patchlab.cli.questions import asking
from patchlab.cli.verdicts import show_report
from patchlab.errors import UsageError


@patchlab_command()
@click.argument("target", metavar="[LAB|SOURCE]", required=False, shell_complete=complete_lab)
@click.option("--patch", type=PATH, help="Verify this patch file against the folder SOURCE.")
@click.option("--base", metavar="REF", help="Verify what SOURCE's branch adds to its merge base with REF.")
@click.option("--from", "from_", metavar="REF", help="With --base: this branch or commit, not the working tree.")
@click.option("--pr", type=click.IntRange(1), metavar="N", help="Verify this pull request, against its target.")
@click.option(
    "--test",
    metavar="COMMAND",
    multiple=True,
    help="Run this, not the detected command.",
)
@click.option(
    "--accept",
    metavar="TEST",
    multiple=True,
    help="A test that the patch changes or removes on purpose: an id or a glob.",
)
@click.option("--scope", metavar="GLOB", multiple=True, help="What the patch may touch.")
@click.option("--code", metavar="GLOB", multiple=True, help="Files that look like tests, but are the code under test.")
@click.option(
    "--reruns", type=click.IntRange(0, 100), metavar="N", help="How often to rerun what would count.  [default: 2]"
)
@click.option("--exhaustive", is_flag=True, default=None, help="Run one side at a time, and all tests in every run.")
@click.option("--timeout", metavar="DURATION", help="For each run.  [default: 30m]")
@click.option("--verifier", metavar="TOOL", shell_complete=complete_tool, help="Have a fresh agent write more tests.")
@click.option(
    "--fallback", metavar="TOOL", multiple=True, shell_complete=complete_tool, help="Takes over if the verifier fails."
)
@click.option("--task", help="What the patch is meant to do, if not the lab's prompts or the commits' messages.")
@click.option(
    "--patched-dependencies", is_flag=True, default=None, help="Install the dependencies that the patch names."
)
@click.option("--install/--no-install", default=None, help="Whether to install the project's dependencies.")
@click.option(
    "--tool", metavar="NAME", shell_complete=complete_tool, help="Build on this tool's image. The tool is not run."
)
@click.option("--image", metavar="IMAGE", help="Use this instead of the tool's base image.")
@click.option("--network", type=click.Choice(["none", "open"]), help="What the tests can reach.  [default: none]")
@click.option("--memory", metavar="SIZE", help="Such as 4g. 0 is no limit.")
@click.option(
    "-e",
    "--env",
    metavar="NAME[=VALUE]",
    multiple=True,
    help="Set a variable, or pass on yours.",
)
@click.option("--out", type=PATH, metavar="FOLDER", help="Copy the report's files here.")
@click.option("--replay", metavar="ID", help="Run an earlier verification again, on its own trees.")
@click.option("--sample", is_flag=True, help="Write a sample report, and run nothing.")
@trust_flags
@json_option
def command(
    target: str | None, patch: Path | None, replay: str | None, sample: bool, as_json: bool, **flags: Any
) -> int:
    """Run the same tests without and with LAB's unapplied work, a patch file, a branch or a pull request, in
    fresh sandboxes. The exit code is 0 only for `verified`: some test went from failing to passing, and none
    broke.

    \b
      patchlab verify
      patchlab verify 3f2a --test 'pytest tests/unit' --scope src/ --scope tests/
      patchlab verify --accept 'tests/test_cli.py::test_greeting'
      patchlab verify . --patch fix.patch --out evidence
      patchlab verify . --base main
      patchlab verify . --pr 128
    """
    shared = {name: flags.pop(name) for name in ReplayKeywords.__annotations__}
    given = {
        f"--{name.rstrip('_').replace('_', '-')}": value is not None and value != () for name, value in flags.items()
    }
    refuse_together({"--sample": sample}, {"--replay": replay is not None, "--accept": shared["accept"]})
    refuse_together(
        {"--sample": sample, "--replay": replay is not None}, {"a lab or a source": target, "--patch": patch, **given}
    )
    branch = {name: value for name in ("base", "from_", "pr") if (value := flags.pop(name)) is not None}
    patchlab = client(to_stderr=True)
    if sample:
        report = patchlab.sample_report(out=shared["out"])
    elif replay is not None:
        report = asking(lambda: finish(patchlab.replay(replay, **shared)))
    elif patch or branch:
        report = asking(lambda: finish(patchlab.verify(target or ".", patch=patch, **branch, **shared, **flags)))
    elif target and (target in (".", "..") or "/" in target):
        raise UsageError(
            f"{target} is a path, not a lab.", "Say what to verify with --base REF, --pr N or --patch FILE."
        )
    else:
        report = asking(lambda: finish(patchlab.lab(target).verify(**shared, **flags)))
    show_report(report, say if as_json else answer)
    if as_json:
        answer_json(report)
    return int(report.verdict != "verified")
