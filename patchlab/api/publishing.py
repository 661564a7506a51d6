"""Publishing a lab's work."""

from typing import Literal

from msgspec import Struct

from patchlab.api.keywords import Keywords
from patchlab.evidence.report import Verdict
from patchlab.labs.lab import Lab
from patchlab.labs.publish.plan import PublishOptions, RepositoryPublish
from patchlab.labs.publish.publish import publish


class PublishedCommit(Struct, frozen=True):
    message: str
    existing: str | None  # Its id if it is on your branch already. None if `publish` makes it.
    author: str | None = None  # If the tool gave a new commit somebody else's name.


class PublishedRepository(Struct, frozen=True, kw_only=True):
    remote: str
    address: str
    branch: str
    base: str
    project: str | None  # The address of the project that gets the pull request.
    commits: list[PublishedCommit]  # All that the remote lacks, oldest first.
    files: list[str]
    statuses: list[str]
    commit: str | None  # The branch's new tip. None in a dry run.
    pull_request: Literal["open", "update", "none"]
    reason: str | None  # Why it is "none".
    title: str
    body: str
    url: str | None  # Of the pull request, or with "none", of the page that opens one.


class PublishResult(Struct, frozen=True):
    id: str
    dry_run: bool
    draft: bool
    repositories: dict[str, PublishedRepository]
    evidence: str | None  # The report's id.
    verdict: Verdict | None
    token: str  # As `expected`, it makes a later call send this or nothing.


def publish_lab(
    lab: Lab,
    *,
    branch: str | None = None,
    remote: str | None = None,
    draft: bool = False,
    pr: bool = True,
    dry_run: bool = False,
    expected: str | None = None,
) -> PublishResult:
    given = Keywords({"branch": branch, "remote": remote, "draft": draft, "no_pr": not pr})
    given.refuse_together(["no_pr"], ["draft"])
    options = PublishOptions(given.one("branch", str), given.one("remote", str), draft, pr)
    done = publish(lab, options, dry_run=dry_run, expected=expected)
    evidence, verdict = (done.evidence.id, done.evidence.verdict) if done.evidence else (None, None)
    repositories = {one.root: _view(one) for one in done.repositories}
    return PublishResult(lab.id, dry_run, draft, repositories, evidence, verdict, done.token)


def _view(one: RepositoryPublish) -> PublishedRepository:
    destination = one.destination
    commits = [PublishedCommit(message, commit) for commit, message in one.existing.items()]
    for step in one.commits.planned(one.work):
        commits.append(PublishedCommit(step.message, None, "{} <{}>".format(*step.author) if step.author else None))
    return PublishedRepository(
        remote=destination.remote.name,
        address=destination.remote.address,
        branch=destination.branch,
        base=one.request.base if one.request else destination.base,
        project=destination.proposal.target.url if destination.proposal else None,
        commits=commits,
        files=list(one.files),
        statuses=list(one.files.values()),
        commit=one.pushed,
        pull_request="update" if one.request else "open" if one.forge else "none",
        reason=one.reason,
        title=one.title,
        body=one.body,
        url=one.request.url if one.request else one.link,
    )
