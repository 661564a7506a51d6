from typing import TYPE_CHECKING, Any

import click

from patchlab.cli.arguments import json_option, lab_argument, patchlab_command
from patchlab.cli.changes import MARKS
from patchlab.cli.client import client, show_event
from patchlab.cli.output import answer, answer_json, say
from patchlab.cli.questions import ask, can_ask
from patchlab.errors import PatchlabError, counted

if TYPE_CHECKING:
    from patchlab.api.publishing import PublishedRepository, PublishResult


@patchlab_command()
@lab_argument
@click.option("--branch", metavar="NAME", help="The branch to make on the remote.")
@click.option("--remote", metavar="NAME", help="The remote to push to.")
@click.option("--draft", is_flag=True, help="Open the pull request as a draft.")
@click.option("--no-pr", is_flag=True, help="Only push.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
@click.option("--dry-run", is_flag=True, help="Show what would leave this machine, and send nothing.")
@json_option
def command(lab: str | None, no_pr: bool, yes: bool, dry_run: bool, as_json: bool, **flags: Any) -> None:
    """Push LAB's work to a branch of its own, and open a pull or merge request with the evidence, through
    gh or glab. At a terminal, it shows what will leave this machine and asks first. Publishing again adds
    to the same branch and request.

    \b
      patchlab publish --dry-run
      patchlab publish 3f2a --branch retry-uploads --draft
    """
    found, asks = client().lab(lab), can_ask() and not (yes or dry_run)
    result = found.publish(pr=not no_pr, dry_run=dry_run or asks, **flags)
    _show(result)
    if asks:
        if not ask("Publish this?"):
            raise PatchlabError("declined", "Nothing was published.", f"`patchlab patch {result.id}` shows the work.")
        show_event.expect_repeats()
        result = found.publish(pr=not no_pr, expected=result.token, **flags)
        say("Published.")
    if as_json:
        answer_json(result)
    elif not dry_run:
        for one in result.repositories.values():
            if one.url:
                say("Open a pull request at:" if one.pull_request == "none" else "The pull request:")
                answer(one.url)


def _show(result: "PublishResult") -> None:
    for root, one in result.repositories.items():
        verb = "would push" if result.dry_run else "pushed"
        what = f"{verb} {counted(len(one.commits), 'commit')} to" if one.commits else "no new commits for"
        say(f"{root}: {what} {one.branch} on {one.remote} ({one.address})", bold=True)
        for commit in one.commits:
            subject, *rest = commit.message.split("\n")
            if commit.existing:
                say(f"  * {subject} ({commit.existing:.12}, not the lab's)", "yellow")
            else:
                say(f"  * {subject}" + (f" (by {commit.author})" if commit.author else ""))
            for line in filter(None, rest):
                say(f"      {line}")
        for status, path in zip(one.statuses, one.files, strict=True):
            say(f"  {MARKS[status][0]} {path}", MARKS[status][1])
        _show_request(result, one)


def _show_request(result: "PublishResult", one: "PublishedRepository") -> None:
    if one.pull_request == "none":
        say(f"No pull request is opened or updated, because {one.reason}.")
        return
    if one.pull_request == "update":
        say(f"{'Would update' if result.dry_run else 'Updated'} {one.url}:", bold=True)
    else:
        kind = "draft pull request" if result.draft else "pull request"
        say(f"{'Would open' if result.dry_run else 'Opened'} a {kind} for {one.base} of {one.project}:", bold=True)
    for line in [one.title, "", *one.body.splitlines()]:
        say(f"  | {line}".rstrip())
    if result.verdict is None:
        say(f"`patchlab verify {result.id}`, and then `publish`, adds the evidence.")
