"""An issue as a prompt."""

from dataclasses import replace

from patchlab.context import Context
from patchlab.forges.issues import read_issue
from patchlab.planning.plan import find_sources
from patchlab.planning.request import SessionRequest


def with_issue(context: Context, request: SessionRequest, reference: str) -> SessionRequest:
    """The user's own words come first, and then the title, since a commit's message is the first line."""
    sources, _ = find_sources(context, request)
    issue = read_issue(context, reference, sources[0].host)
    text = "\n\n".join(filter(None, (issue.title, issue.body)))
    if text.startswith(("-", "/", "!", "@")):  # A tool would take it for a flag, a command or a file.
        text = f"Issue: {text}"
    prompt = "\n\n".join(filter(None, (request.prompt, text)))
    return replace(request, prompt=prompt, from_issue=True, issue_url=issue.url)
