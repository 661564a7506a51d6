import functools
import shutil
from pathlib import Path
from typing import Any

import click

from patchlab.cli.arguments import (
    PATH,
    complete_lab,
    complete_tool,
    find_lab,
    json_option,
    parsed_by,
    patchlab_command,
    refuse_together,
)
from patchlab.cli.output import say
from patchlab.cli.questions import asking_for_hosts, confirm_trust
from patchlab.cli.verdicts import answer_report
from patchlab.errors import PatchlabError, UsageError
from patchlab.evidence import shelf
from patchlab.evidence.pages import PAGES
from patchlab.evidence.report import Report
from patchlab.evidence.sample import sample_report
from patchlab.labs.plan import Order
from patchlab.records.lab import Limits
from patchlab.settings import values
from patchlab.settings.configuration import check_image_name
from patchlab.verify import verification
from patchlab.verify.terms import Terms
from patchlab.workspace.paths import matcher

_TERMS = ("tests", "scope", "code", "reruns", "timeout", "patched_dependencies", "verifier", "task")
_OPTIONS = ("tool", "image", "network", "install")


@patchlab_command()
@click.argument("target", metavar="[LAB|SOURCE]", required=False, shell_complete=complete_lab)
@click.option("--patch", type=PATH, help="Verify this patch file against the folder SOURCE.")
@click.option(
    "--test",
    "tests",
    type=parsed_by(values.parse_command, "command"),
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
@click.option("--timeout", type=parsed_by(values.parse_duration, "duration"), help="For each run.  [default: 30m]")
@click.option("--verifier", metavar="TOOL", shell_complete=complete_tool, help="Have a fresh agent write more tests.")
@click.option("--task", help="What the patch is meant to do, if not the lab's prompts.")
@click.option(
    "--patched-dependencies", is_flag=True, default=None, help="Install the dependencies that the patch names."
)
@click.option("--install/--no-install", default=None, help="Whether to install the project's dependencies.")
@click.option(
    "--tool", metavar="NAME", shell_complete=complete_tool, help="Build on this tool's image. The tool is not run."
)
@click.option("--image", type=parsed_by(check_image_name, "image"), help="Use this instead of the tool's base image.")
@click.option("--network", type=click.Choice(["none", "open"]), help="What the tests can reach.  [default: none]")
@click.option("--memory", type=parsed_by(values.parse_memory, "size"), help="Such as 4g. 0 is no limit.")
@click.option(
    "-e",
    "--env",
    "variables",
    type=parsed_by(values.parse_variable, "name[=value]"),
    multiple=True,
    help="Set a variable, or pass on yours.",
)
@click.option("--out", type=PATH, metavar="FOLDER", help="Copy the report's files here.")
@click.option("--replay", metavar="ID", help="Run an earlier verification again, on its own trees.")
@click.option("--sample", is_flag=True, help="Write a sample report, and run nothing.")
@click.option("--strict-trust", is_flag=True, help="Refuse an untrusted repository instead of asking.")
@click.option("--allow-untrusted-manifests", is_flag=True, help="Use an untrusted repository's files this once.")
@json_option
def command(target: str | None, out: Path | None, as_json: bool, **flags: Any) -> int:
    """Run the same tests without and with LAB's unapplied work, or a patch file, in fresh sandboxes. The
    exit code is 0 only for `verified`: some test went from failing to passing, and none broke.

    \b
      patchlab verify
      patchlab verify 3f2a --test 'pytest tests/unit' --scope src/ --scope tests/
      patchlab verify --accept 'tests/test_cli.py::test_greeting'
      patchlab verify . --patch fix.patch --out evidence
    """
    given = {name: value for name, value in flags.items() if value is not None and value != ()}
    spelling = {name: "--test" if name == "tests" else f"--{name.replace('_', '-')}" for name in given}
    settings = {spelling[name]: True for name in ("patch", "memory", *_TERMS, *_OPTIONS) if name in given}
    refuse_together({"--sample": flags["sample"]}, {"--replay": "replay" in given})
    refuse_together(
        {"--sample": flags["sample"], "--replay": "replay" in given}, {"a lab or a source": target, **settings}
    )
    refuse_together(
        {"--strict-trust": flags["strict_trust"]}, {"--allow-untrusted-manifests": flags["allow_untrusted_manifests"]}
    )
    refuse_together({"--sample": flags["sample"]}, {"--accept": "accept" in given})
    if not all(pattern.strip() for pattern in flags["accept"]):
        raise UsageError("--accept was given an empty name.", "Give a test's id as the report has it, or a glob.")
    matcher(flags["scope"] + flags["code"])
    if out and out.is_file():
        raise UsageError(f"{out} is a file, and --out takes a folder.", "Name a folder for the report's files.")
    if out:
        out.mkdir(parents=True, exist_ok=True)
    report = _sample() if flags["sample"] else asking_for_hosts(lambda: _verify(target, given))
    exit_code = answer_report(report, as_json=as_json)
    if out:
        for name in ("report.json", *PAGES):
            shutil.copyfile(shelf.folder_of(report.id) / name, out / name)
        say(f"Copied to {out}: report.json, {', '.join(PAGES)}")
    return exit_code


def _sample() -> Report:
    with shelf.gathering() as evidence_id:
        shelf.save(report := sample_report(evidence_id))
    return report


def _verify(target: str | None, given: dict[str, Any]) -> Report:
    confirm = functools.partial(confirm_trust, strict=given["strict_trust"], allow=given["allow_untrusted_manifests"])
    terms = Terms(**{name: given[name] for name in (*_TERMS, "accept") if name in given})
    options = {name: given[name] for name in _OPTIONS if name in given}
    order = functools.partial(Order, limits=Limits(given.get("memory")), variables=dict(given.get("variables", ())))
    if "replay" in given:
        return verification.replay(given["replay"], terms.accept, order(), confirm)
    if patch := given.get("patch"):
        if not patch.exists() or patch.is_dir():
            raise PatchlabError(
                "missing_file", f"{patch} is not a file.", "Give --patch a file that `git apply` takes."
            )
        sources = [(Path(target or "."), None)]
        return verification.verify_patch_file(patch, terms, order(sources, {"tool": "shell", **options}), confirm)
    if target and (target in (".", "..") or "/" in target):
        raise UsageError(f"{target} is a path, not a lab.", "Give the patch to verify with --patch FILE.")
    return verification.verify_lab(find_lab(target), terms, order(options=options), confirm)
