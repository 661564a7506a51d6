"""Reading an issue from a forge or a file."""

import codecs
import re
from dataclasses import dataclass

import msgspec

from patchlab.context import Context
from patchlab.errors import PatchlabError
from patchlab.forges.forge import Project, default_remote, project_at, project_of, remote_names, without_credentials
from patchlab.forges.programs import find_forge
from patchlab.forges.text import one_line, plain
from patchlab.workspace.host import Host

MOST_BYTES = 100_000
_URL = re.compile(r"(?i)(https?://[^?#]+?)(?:/-)?/(?:issues|work_items)/([0-9]{1,12})/?(?:[?#].*)?")
_NUMBER = re.compile(r"#?([0-9]{1,12})")
_USE_A_FILE = "save the issue's text in a file, and name that."


@dataclass(frozen=True)
class Issue:
    title: str
    body: str
    url: str | None  # None for a file.


class _Answer(msgspec.Struct):
    title: str
    body: str | None = None  # GitHub's
    description: str | None = None  # GitLab's
    pull_request: object = None


def is_file_reference(reference: str) -> bool:
    return not (_NUMBER.fullmatch(reference) or re.match(r"(?i)https?://", reference))


def read_issue(context: Context, reference: str, host: Host | None) -> Issue:
    """`reference` is a number on the forge of the host's remote, a URL, or a file whose first line is the title."""
    if number := _NUMBER.fullmatch(reference):
        assert host
        issue = _from_forge(context, _own_project(host), int(number[1]))
    elif not is_file_reference(reference):
        url = _URL.fullmatch(reference)
        if not url or not (project := project_at(url[1])):
            message = f"{without_credentials(reference)} is not the address of an issue."
            raise PatchlabError("bad_issue", message, f"Give one that ends in /issues/NUMBER, or {_USE_A_FILE}")
        issue = _from_forge(context, project, int(url[2]))
    else:
        issue = _from_file(context, reference)
    if len(f"{issue.title}\n\n{issue.body}".encode()) > MOST_BYTES:
        raise _too_large(issue.url or reference)
    if not issue.title:
        raise PatchlabError("bad_issue", f"The issue {issue.url or reference} is empty.", "Describe the task in it.")
    return issue


def _own_project(host: Host) -> Project:
    """A fork's issues are its upstream's."""
    hint = f"Give the issue's URL, or {_USE_A_FILE}"
    try:
        remote = "upstream" if "upstream" in remote_names(host) else default_remote(host)
    except PatchlabError as error:
        raise PatchlabError(error.code, error.message, hint) from error
    if project := project_of(host, remote):
        return project
    raise PatchlabError("no_forge", f"The remote {remote} of {host.root} is not on a forge.", hint)


def _from_forge(context: Context, project: Project, number: int) -> Issue:
    forge = find_forge(context, project)
    if forge is None:
        message = f"Neither gh nor glab is signed in to {project.server}."
        raise PatchlabError("no_forge", message, f"Install the one for that forge and sign in, or {_USE_A_FILE}")
    if not forge.installed:
        message = f"Reading an issue on {project.server} needs {forge.program}, which is not installed."
        raise PatchlabError("no_forge_program", message, f"Install it and sign in, or {_USE_A_FILE}")
    answer = forge.call("GET", f"/issues/{number}", _Answer)
    if answer.pull_request is not None:
        message = f"Number {number} of {project.url} is a pull request, not an issue."
        raise PatchlabError("bad_issue", message, f"To start from its code, use --pr {number}.")
    url = f"{project.url}{'/-' if forge.kind == 'gitlab' else ''}/issues/{number}"
    return Issue(one_line(answer.title), plain(answer.body or answer.description or "").strip("\n"), url)


def _from_file(context: Context, name: str) -> Issue:
    try:
        with context.path(name).open("rb") as file:
            content = file.read(4 * MOST_BYTES + 1)
    except (OSError, ValueError) as error:
        message = f"The issue {name} cannot be read: {getattr(error, 'strerror', error)}."
        raise PatchlabError("bad_issue", message, "Give an issue's number, its URL, or a file.") from error
    if len(content) > 4 * MOST_BYTES:
        raise _too_large(name)
    try:
        text = content.decode("utf-16" if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8")
    except UnicodeError:
        text = None
    if text is None or "\0" in text:
        raise PatchlabError("bad_issue", f"The issue {name} is not a text file.", "Save it as UTF-8.")
    title, _, body = plain(text).strip().partition("\n")
    return Issue(one_line(re.sub(r"^#+ ", "", title)), body.strip("\n"), None)


def _too_large(name: str) -> PatchlabError:
    message = f"The issue {name} is larger than a prompt may be ({MOST_BYTES:,} bytes)."
    return PatchlabError("bad_issue", message, "Put a shorter text in a file, and pass the rest with --context.")
