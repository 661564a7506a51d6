"""The title and body of a pull request, and the name of its branch."""

import re
from collections.abc import Callable

from msgspec import structs

from patchlab.evidence import report_store
from patchlab.evidence.pages import as_markdown
from patchlab.evidence.redaction import redacted, redactor
from patchlab.evidence.report import Report, Summary
from patchlab.forges.text import one_line
from patchlab.labs.base_branch import private_of
from patchlab.labs.lab import Lab
from patchlab.labs.messages import message_for
from patchlab.records.lab import Repository
from patchlab.workspace.fingerprints import Fingerprints

_MOST_CHARACTERS = 50_000  # GitHub takes 65,536, and people add their own.


def title_of(lab: Lab, root: str | None = None) -> str:
    """The start of the prompt if that is an issue, and otherwise the first commit's subject."""
    sessions = [one for one in lab.sessions if (root in one.contributions if root else one.contributions)]
    if lab.record.issue and lab.sessions and not lab.sessions[0].role:
        sessions = [structs.replace(lab.sessions[0], subjects={})]
    return _cleaner(lab)(one_line(message_for(lab, sessions).partition("\n")[0]))[:200]


def default_branch(lab: Lab) -> str:
    """Not the lab's own branch, which may hold uncommitted work, and which a plain `git push` would then send."""
    words = re.findall("[a-z0-9]+", (lab.name or title_of(lab)).lower())
    return f"{lab.branch}-{'-'.join(words[:6])[:40].rstrip('-') or 'work'}"


def find_evidence(lab: Lab) -> Report | None:
    """The latest report on the lab's present work, which may have been applied since."""

    def covers(report: Summary) -> bool:
        return len(report.repositories) == len(lab.repositories) and all(
            trees.result == one.result and trees.base in (one.base, *(t.before.base for t in lab.applies_to(one.root)))
            for trees, one in zip(report.repositories, lab.repositories, strict=True)
        )

    reports = [one for one in report_store.summaries(lab.context) if covers(one) and not one.delegated]
    reports = [one for one in reports if any(trees.base != trees.result for trees in one.repositories)]
    # Another lab may have the same files but other tests.
    latest = next(iter([one for one in reports if one.lab in (lab.id, None)] or reports), None)
    return report_store.find(lab.context, latest.id) if latest else None


def body_of(lab: Lab, repository: Repository, evidence: Report | None, tree: str) -> str:
    """`tree` is what the branch will hold."""
    parts = [f"Closes {lab.record.issue}"] if lab.record.issue else []
    if evidence is None:
        return "\n\n".join([*parts, "## Patchlab: not verified", "No verification covers this work as it stands."])
    # The old version of a test may be uncommitted work, and the diff shows the rest.
    changed = [structs.replace(one, old="", new="") for one in evidence.changed_tests]
    text = as_markdown(redacted(structs.replace(evidence, changed_tests=changed), _cleaner(lab)))
    hidden = {word for one in lab.repositories for word in private_of(lab.store, one).words_in(text)}
    for word in sorted({*hidden, *Fingerprints.load(lab.store).found_in(text)}, key=len, reverse=True):
        text = text.replace(word, "(redacted)")
    if len(text) > _MOST_CHARACTERS:
        text = text[:_MOST_CHARACTERS].rpartition("\n")[0] + "\n\nThe rest of the report is left out."
    parts.append(text.strip())
    if lab.store.changes(repository.result, tree, [mount.prefix for mount in repository.mounts]):
        parts.append("**The tested files differ from this branch's**, by uncommitted files or by later commits.")
    return "\n\n".join(parts)


def _cleaner(lab: Lab) -> Callable[[str], str]:
    """It takes out secrets, and the paths of this machine."""
    context = lab.context
    names = {one.root: one.root.rpartition("/")[2] for one in lab.repositories}
    names |= {str(context.state): "(state)", str(context.home): "~"}
    paths = sorted((path for path in names if path != "/"), key=len, reverse=True)
    pattern = re.compile(rf"(?<![\w.-])(?:{'|'.join(map(re.escape, paths))})(?![\w-])")
    redact = redactor(context.environment.items())
    return lambda text: pattern.sub(lambda found: names[found[0]], redact(text))
