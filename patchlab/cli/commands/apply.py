import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from patchlab.cli.arguments import (
    PATH,
    find_lab,
    json_option,
    lab_argument,
    patchlab_command,
    refuse_together,
)
from patchlab.cli.output import answer_json, say
from patchlab.cli.summary import show_changes, warn_if_not_accepted
from patchlab.errors import PatchlabError, UsageError, counted, name_some
from patchlab.labs.apply import apply, undo
from patchlab.labs.apply_plan import Application, Choices
from patchlab.labs.review import status
from patchlab.records import catalogue
from patchlab.workspace.patches import apply_patch_file


@patchlab_command()
@lab_argument
@click.argument("patch_file", type=PATH, required=False)
@click.option("--repository", type=PATH, help="Apply to this one of the lab's repositories.")
@click.option("--all", "everywhere", is_flag=True, help="Apply to every repository, or to none if one conflicts.")
@click.option("--session", type=int, metavar="N", help="Apply only this session.")
@click.option("--path", "paths", metavar="GLOB", multiple=True, help="Apply only these paths.")
@click.option("--squash", is_flag=True, help="Make one commit, not one for each session.")
@click.option("-m", "--message", help="The commit's message. Implies --squash.")
@click.option("--branch", metavar="NAME", help="Commit to a new branch off HEAD, and leave the working tree alone.")
@click.option("--no-commit", is_flag=True, help="Change the working tree only.")
@click.option("--conflicts", is_flag=True, help="Write conflict markers instead of refusing.")
@click.option("--keep-markers", is_flag=True, help="Take conflict markers that the tool wrote as ordinary text.")
@click.option("--require-verified", is_flag=True, help="Refuse unless `verify` has proved the very tree that results.")
@click.option("--undo", is_flag=True, help="Take back the lab's latest apply.")
@click.option("--dry-run", is_flag=True, help="Say what would happen, and change nothing.")
@json_option
def command(lab: str | None, patch_file: Path | None, dry_run: bool, as_json: bool, **flags: Any) -> int:
    """Add LAB's unapplied sessions to the current branch, as commits by you. If files that they touch hold
    uncommitted work, merge into the working tree instead. On a conflict, nothing changes.

    With two arguments, apply PATCH_FILE to the working tree of the folder given first.

    \b
      patchlab apply
      patchlab apply 3f2a --all --squash -m 'Add retries'
      patchlab apply . fix.patch --dry-run
    """
    names = {
        "everywhere": "--all",
        "paths": "--path",
        "no_commit": "--no-commit",
        "keep_markers": "--keep-markers",
        "require_verified": "--require-verified",
    }
    given = {
        names.get(name, f"--{name}"): value is not None and value not in (False, ()) for name, value in flags.items()
    }

    def among(*wanted: str) -> dict[str, object]:
        return {name: given[name] for name in wanted}

    refuse_together({"a patch file": patch_file}, among(*given))
    refuse_together(among("--undo"), among(*given.keys() - {"--undo", "--all", "--repository"}))
    refuse_together(among("--all"), among("--repository"))
    refuse_together(among("--no-commit"), among("--branch", "--message", "--squash"))
    refuse_together(among("--branch"), among("--conflicts"))
    if patch_file:
        return _apply_file(Path(lab or "."), patch_file, dry_run, as_json)

    if lab and Path(lab).is_file() and lab.endswith((".patch", ".diff")):
        raise UsageError(f"{lab} is a file, not a lab.", f"Name its target too: `patchlab apply . {lab}`.")
    lab_id = find_lab(lab)
    if flags["undo"]:
        applications = undo(lab_id, flags["repository"], dry_run=dry_run)
        for one in applications:
            say(f"{one.root}: {'would take' if dry_run else 'took'} back {counted(len(one.changes), 'file')}")
    else:
        chosen = ("session", "paths", "squash", "message", "branch", "no_commit", "conflicts", "require_verified")
        choices = Choices(*(flags[name] for name in (*chosen, "keep_markers")))
        applications = apply(lab_id, choices, flags["repository"], everywhere=flags["everywhere"], dry_run=dry_run)
        warn_if_not_accepted(lab_id)
        _show(lab_id, applications, choices, dry_run)
    if as_json:
        repositories = {one.root: _as_json(one) for one in applications}
        answer_json({"id": lab_id, "dry_run": dry_run, "undone": flags["undo"], "repositories": repositories})
    return 1 if any(one.outcome == "conflict" for one in applications) else 0


def _as_json(application: Application) -> dict[str, object]:
    return {
        "outcome": application.outcome,
        "reason": application.reason or None,
        "commits": application.commits,
        "files": [change.path for change in application.changes],
        "conflicts": application.conflicts,
    }


def _show(lab_id: str, applications: Sequence[Application], choices: Choices, dry_run: bool) -> None:
    parents = {one.root: one.parent for one in catalogue.load(lab_id).repositories}
    for one in applications:
        if one.outcome == "committed":
            number = counted(len(one.steps or one.commits), "commit")
            where = choices.branch or (one.transition.ref.removeprefix("refs/heads/") if one.transition else "HEAD")
            say(f"{one.root}: {'would add' if dry_run else 'added'} {number} to {where}", bold=True)
        elif one.outcome == "working_tree":
            verb = "would merge" if dry_run else "merged"
            because = f", because {one.reason}" if one.reason else ""
            say(f"{one.root}: {verb} into the working tree, with nothing committed{because}", bold=True)
        elif one.outcome == "conflict":
            say(f"{one.root}: conflicts in {name_some(one.conflicts, 50)}: {one.reason}", "red")
        elif not parents[one.root]:
            say(f"{one.root}: {f'left alone, because {one.reason}' if one.reason else 'nothing to apply'}")
        show_changes([(status(change), change.path) for change in one.changes])
        if one.outcome == "committed" and parents[one.root] and not dry_run:
            say(f"  This is a submodule: `git add` it in {parents[one.root]} to record its new commit.")
    idle = all(one.outcome == "nothing" and not one.reason for one in applications)
    if idle and catalogue.load(lab_id).applied and not dry_run:
        say(f"The work has been applied. If you have since dropped it, `patchlab apply {lab_id} --undo` unmarks it.")
    if any(one.outcome == "conflict" and not one.transition for one in applications):
        say(f"Nothing was changed. --conflicts writes markers; `patchlab resume {lab_id}` merges in the sandbox.")


def _apply_file(target: Path, patch: Path, dry_run: bool, as_json: bool) -> int:
    if not target.is_dir():
        raise PatchlabError("invalid_source", f"{target} is not a folder.", "Use `patchlab apply FOLDER PATCH_FILE`.")
    with tempfile.TemporaryFile() as scratch:
        root, paths = apply_patch_file(target, patch, scratch, dry_run=dry_run)
    say(f"{root}: {'would patch' if dry_run else 'patched'} {counted(len(paths), 'file')}", bold=True)
    if as_json:
        result = {
            "outcome": "working_tree" if paths else "nothing",
            "files": paths,
            "commits": [],
            "conflicts": [],
        }
        answer_json({"dry_run": dry_run, "repositories": {str(root): result}})
    return 0
