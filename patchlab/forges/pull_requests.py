"""Finding, opening and updating a pull request. GitLab calls it a merge request."""

from dataclasses import dataclass, replace
from urllib.parse import quote, urlencode

import msgspec

from patchlab.forges.forge import Kind, Project
from patchlab.forges.programs import Forge
from patchlab.forges.text import one_line

_START, _END = "<!-- patchlab: `publish` rewrites this part -->", "<!-- /patchlab -->"


@dataclass(frozen=True)
class Proposal:
    """A branch of one project, to be merged into a branch of that project or of the one it is a fork of."""

    source: Project
    branch: str
    target: Project
    base: str

    @property
    def head(self) -> str:
        return f"{self.source.path.partition('/')[0]}:{self.branch}"


@dataclass(frozen=True)
class PullRequest:
    number: int
    url: str
    title: str
    body: str
    base: str


class _Branch(msgspec.Struct):
    ref: str


class _Pull(msgspec.Struct):
    number: int
    html_url: str
    title: str
    base: _Branch
    body: str | None = None

    def read(self) -> PullRequest:
        return PullRequest(self.number, one_line(self.html_url), self.title, self.body or "", self.base.ref)


class _Merge(msgspec.Struct):
    iid: int
    web_url: str
    title: str
    target_branch: str
    source_project_id: int | None = None
    description: str | None = None

    def read(self) -> PullRequest:
        return PullRequest(self.iid, one_line(self.web_url), self.title, self.description or "", self.target_branch)


class _Project(msgspec.Struct):
    id: int


def find_open(forge: Forge, proposal: Proposal) -> PullRequest | None:
    if forge.kind == "github":
        pulls = forge.call("GET", f"/pulls?{urlencode({'state': 'open', 'head': proposal.head})}", list[_Pull])
        return pulls[0].read() if pulls else None
    query = urlencode({"state": "opened", "source_branch": proposal.branch})
    merges = forge.call("GET", f"/merge_requests?{query}", list[_Merge])
    source = merges and replace(forge, project=proposal.source).call("GET", "", _Project).id
    return next((one.read() for one in merges if one.source_project_id == source), None)


def create(forge: Forge, proposal: Proposal, title: str, body: str, *, draft: bool) -> PullRequest:
    fields: dict[str, object]
    if forge.kind == "github":
        head = proposal.branch if proposal.source == proposal.target else proposal.head
        fields = {"title": title, "body": body, "head": head, "base": proposal.base, "draft": draft}
        return forge.call("POST", "/pulls", _Pull, fields).read()
    fields = {"source_branch": proposal.branch, "target_branch": proposal.base, "description": body}
    fields["title"] = f"Draft: {title}" if draft else title
    if proposal.source != proposal.target:
        fields["target_project_id"] = forge.call("GET", "", _Project).id
    return replace(forge, project=proposal.source).call("POST", "/merge_requests", _Merge, fields).read()


def update(forge: Forge, request: PullRequest, body: str) -> None:
    if forge.kind == "github":
        forge.call("PATCH", f"/pulls/{request.number}", _Pull, {"body": body})
    else:
        forge.call("PUT", f"/merge_requests/{request.number}", _Merge, {"description": body})


def with_own_part(body: str, part: str) -> str:
    """What people have written around Patchlab's part stays."""
    before, _, rest = body.partition(_START)
    after = rest.rpartition(_END)[2] if _END in rest else ""
    return "\n\n".join(filter(None, (before.rstrip(), _START, part.strip(), _END, after.strip())))


def link_to_open(kind: Kind | None, proposal: Proposal) -> str:
    """The page on which the user can open it. Gitea and Forgejo have GitHub's form."""
    if kind == "gitlab" or (kind is None and "gitlab" in proposal.source.server):
        query = {"merge_request[source_branch]": proposal.branch, "merge_request[target_branch]": proposal.base}
        return f"{proposal.source.url}/-/merge_requests/new?{urlencode(query)}"
    if proposal.source.server == "bitbucket.org":
        return f"{proposal.source.url}/pull-requests/new?{urlencode({'source': proposal.branch})}"
    head = proposal.branch if proposal.source == proposal.target else proposal.head
    return f"{proposal.target.url}/compare/{quote(proposal.base)}...{quote(head, safe='/:')}?expand=1"


def target_of(forge: Forge, number: int) -> str:
    """The branch that a request is for."""
    if forge.kind == "github":
        return forge.call("GET", f"/pulls/{number}", _Pull).base.ref
    return forge.call("GET", f"/merge_requests/{number}", _Merge).target_branch
