"""Publishing a lab: every repository is planned before any is pushed."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

from msgspec import structs

from patchlab.errors import PatchlabError
from patchlab.evidence.report import Report
from patchlab.forges import pull_requests
from patchlab.labs.apply.apply import record_latest
from patchlab.labs.extract import require_no_unfinished_apply
from patchlab.labs.lab import Lab
from patchlab.labs.publish.commits import make_commits
from patchlab.labs.publish.description import default_branch, find_evidence
from patchlab.labs.publish.plan import PublishOptions, RepositoryPublish, plan_publication
from patchlab.labs.publish.work import has_work
from patchlab.records import runs
from patchlab.records.lab import Publication


@dataclass(frozen=True)
class Published:
    repositories: list[RepositoryPublish]
    evidence: Report | None
    token: str  # It changes with anything that would be sent.


def publish(lab: Lab, options: PublishOptions, *, dry_run: bool, expected: str | None) -> Published:
    runs.require_finished(lab.context, lab.id)
    with lab.editing():
        require_no_unfinished_apply(lab)
        record_latest(lab)
        evidence = find_evidence(lab)
        planned = _plan(lab, options, evidence)
        token = _token(planned, options)
        if expected not in (None, token):
            message = "What would be published has changed since it was shown, so nothing was pushed."
            raise PatchlabError("publication_changed", message, "Try again. If the tool is still at work, stop it.")
        if not dry_run:
            planned = [_propose(lab, _push(lab, one), options) for one in planned]
        return Published(planned, evidence, token)


def _plan(lab: Lab, options: PublishOptions, evidence: Report | None) -> list[RepositoryPublish]:
    if not (repositories := [one for one in lab.repositories if has_work(lab, one)]):
        raise PatchlabError("nothing_to_publish", f"Lab {lab.id} has no work.", "`patchlab list` shows the labs.")
    earlier, planned = lab.record.publications, []
    for one in repositories:
        previous = earlier.get(one.root) or next(iter(earlier.values()), None)
        usual = previous.branch if previous else default_branch(lab)
        if plan := plan_publication(lab, one, usual if options.branch is None else options.branch, options, evidence):
            planned.append(plan)
    if not planned:
        raise PatchlabError(
            "nothing_to_publish",
            f"Lab {lab.id} has no work that the base branch on the remote lacks.",
            f"If you applied it and then dropped it, `patchlab apply {lab.id} --undo` unmarks it.",
        )
    return planned


def _token(planned: Sequence[RepositoryPublish], options: PublishOptions) -> str:
    sent = [
        (
            (one.root, one.destination.remote.address, one.destination.branch, one.destination.proposal),
            (one.commits, one.commits.planned(one.work), list(one.existing)),
            (one.reason, one.request and one.request.url, one.title, one.body, options.draft),
        )
        for one in planned
    ]
    return hashlib.sha256(ascii(sent).encode()).hexdigest()[:32]


def _push(lab: Lab, planned: RepositoryPublish) -> RepositoryPublish:
    remote, branch, previous = planned.destination.remote, planned.destination.branch, planned.destination.previous
    own, tip = make_commits(lab, planned.work, planned.commits)
    if not planned.commits.unchanged:
        lab.context.info("pushing", f"Pushing {branch} to {remote.address}")
    remote.push(tip, branch)
    lab.note_publication(planned.root, Publication(remote.name, branch, own, previous.url if previous else None))
    if planned.work.application.exports:
        lab.mark_exported({planned.root: own})
    return replace(planned, pushed=tip)


def _propose(lab: Lab, planned: RepositoryPublish, options: PublishOptions) -> RepositoryPublish:
    forge, request, proposal = planned.forge, planned.request, planned.destination.proposal
    if not (forge and proposal):
        return planned
    try:
        if request is None:
            request = pull_requests.create(forge, proposal, planned.title, planned.body, draft=options.draft)
        elif request.body != planned.body:
            pull_requests.update(forge, request, planned.body)
    except PatchlabError as error:
        hint = f"Publish again, or use {pull_requests.link_to_open(forge.kind, proposal)}"
        raise PatchlabError(error.code, f"{proposal.branch} was pushed, but {error.message}", hint) from error
    lab.note_publication(planned.root, structs.replace(lab.record.publications[planned.root], url=request.url))
    return replace(planned, link=request.url)
