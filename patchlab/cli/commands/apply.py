from pathlib import Path
from typing import Any

import click

from patchlab.api import views
from patchlab.api.keywords import refuse_together
from patchlab.cli.arguments import PATH, json_option, lab_argument, patchlab_command
from patchlab.cli.changes import applied_rows, show_changes
from patchlab.cli.client import client, show_event
from patchlab.cli.hunks import choose_hunks
from patchlab.cli.output import answer_json, say
from patchlab.cli.questions import can_ask
from patchlab.errors import UsageError, counted, name_some


@patchlab_command()
@lab_argument
@click.argument("patch_file", type=PATH, required=False)
@click.option("--repository", type=PATH, help="Apply to this one of the lab's repositories.")
@click.option("--all", is_flag=True, help="Apply to every repository, or to none if one conflicts.")
@click.option("--session", type=int, metavar="N", help="Apply only this session.")
@click.option("--revision", type=int, metavar="N", help="Apply only the work up to this revision.")
@click.option("--path", metavar="GLOB", multiple=True, help="Apply only these paths.")
@click.option("-p", "--patch", is_flag=True, help="Choose hunks at the terminal. Implies --squash.")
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
      patchlab apply -p --path src/
      patchlab apply 3f2a --all --squash -m 'Add retries'
      patchlab apply . fix.patch --dry-run
    """
    given = {
        f"--{name.replace('_', '-')}": value is not None and value not in (False, ()) for name, value in flags.items()
    }
    refuse_together({"a patch file": patch_file}, given)
    refuse_together({"--undo": flags["undo"]}, given | dict.fromkeys(("--undo", "--all", "--repository")))
    if patch_file:
        patched = client().apply_patch(lab or ".", patch_file, dry_run=dry_run)
        for root, files in ((root, one.files) for root, one in patched.repositories.items()):
            say(f"{root}: {'would patch' if dry_run else 'patched'} {counted(len(files), 'file')}", bold=True)
        if as_json:
            answer_json(patched)
        return 0
    if lab and Path(lab).is_file() and lab.endswith((".patch", ".diff")):
        raise UsageError(f"{lab} is a file, not a lab.", f"Name its target too: `patchlab apply . {lab}`.")
    by_hunks = flags.pop("patch")
    if flags.pop("undo"):
        result = client().lab(lab).undo(repository=flags["repository"], dry_run=dry_run)
        for root, one in result.repositories.items():
            say(f"{root}: {'would take' if dry_run else 'took'} back {counted(len(one.files), 'file')}")
    elif by_hunks:
        result = _apply_chosen(lab, dry_run, flags)
    else:
        _show(result := client().lab(lab).apply(dry_run=dry_run, **flags))
    if as_json:
        answer_json(result)
    return int(result.has_conflicts)


def _apply_chosen(name: str | None, dry_run: bool, flags: dict[str, Any]) -> views.ApplyResult:
    if not can_ask():
        raise UsageError(
            "-p asks about each hunk, so it needs a terminal.", "Choose with --path, --session or --revision instead."
        )
    lab = client().lab(name)
    # A dry run of all the work finds bad flags before any question is asked.
    everywhere: dict[str, Any] = {} if flags["repository"] else {"all": True}
    whole = lab.apply(dry_run=True, **flags | everywhere)
    show_event.expect_repeats()
    hunks = lab.hunks(**{key: flags[key] for key in ("repository", "session", "revision", "path")})
    if conflicts := [path for one in whole.repositories.values() for path in one.conflicts]:
        say(f"Applying all of the work would conflict in {name_some(conflicts)}.", "yellow")
    if not (chosen := choose_hunks(hunks)):
        say("Nothing was chosen, so nothing was applied." if hunks else "There is nothing to apply.")
        return views.ApplyResult(lab.id, dry_run, False, {}, whole.can_undo)
    show_event.expect_repeats()
    _show(result := lab.apply(hunks=chosen, dry_run=dry_run, **flags))
    if len(chosen) < len(hunks) and not (dry_run or result.has_conflicts):
        say(f"Left unapplied: {counted(len(hunks) - len(chosen), 'hunk')}.")
    return result


def _show(result: views.ApplyResult) -> None:
    dry_run, repositories = result.dry_run, result.repositories
    for root, one in repositories.items():
        if one.outcome == "committed":
            say(
                f"{root}: {'would add' if dry_run else 'added'} {counted(one.commit_count, 'commit')} to {one.branch}",
                bold=True,
            )
        elif one.outcome == "working_tree":
            verb, because = "would merge" if dry_run else "merged", f", because {one.reason}" if one.reason else ""
            say(f"{root}: {verb} into the working tree, with nothing committed{because}", bold=True)
        elif one.outcome == "conflict":
            say(f"{root}: conflicts in {name_some(one.conflicts, 50)}: {one.reason}", "red")
        elif not one.parent:
            say(f"{root}: {f'left alone, because {one.reason}' if one.reason else 'nothing to apply'}")
        show_changes(applied_rows(one))
        if one.outcome == "committed" and one.parent and not dry_run:
            say(f"  This is a submodule: `git add` it in {one.parent} to record its new commit.")
    if (
        result.can_undo
        and not dry_run
        and all(one.outcome == "nothing" and not one.reason for one in repositories.values())
    ):
        say(f"The work has been applied. If you have since dropped it, `patchlab apply {result.id} --undo` unmarks it.")
    if any(one.refused for one in repositories.values()):
        say(f"Nothing was changed. --conflicts writes markers; `patchlab resume {result.id}` merges in the sandbox.")
