"""Where reports are kept: a folder each, which is complete once it has a summary."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from patchlab.context import Context
from patchlab.errors import PatchlabError, name_some
from patchlab.evidence.report import FORMAT, Report, RepositoryTrees, Summary
from patchlab.locks import is_held, locked
from patchlab.records.storage import read_record, write_record

OWNER_PREFIX = "verify-"  # With an id, the label of a verification's containers.


def folder_of(context: Context, evidence_id: str) -> Path:
    return context.state / "evidence" / evidence_id


def ids(context: Context) -> list[str]:
    return sorted(path.name for path in context.state.glob("evidence/*") if re.fullmatch("[0-9a-f]{8}", path.name))


@contextmanager
def new_report_folder(context: Context) -> Iterator[str]:
    """Claim an id, and tell `gc` that its folder and containers are in use."""
    evidence_id = os.urandom(4).hex()
    with locked(_lock(context, evidence_id)):
        (context.state_subfolder("evidence") / evidence_id).mkdir()
        try:
            yield evidence_id
        finally:
            _lock(context, evidence_id).unlink()


def is_in_progress(context: Context, evidence_id: str) -> bool:
    return is_held(_lock(context, evidence_id))


def abandoned(context: Context) -> list[Path]:
    """The folders that killed verifications left."""
    idle = [folder_of(context, one) for one in ids(context) if not is_in_progress(context, one)]
    return [folder for folder in idle if not (folder / "summary.json").exists()]


def save(context: Context, report: Report) -> None:
    from patchlab.evidence.pages import write_pages

    folder = folder_of(context, report.id)
    write_record(folder / "report.json", report, FORMAT)
    write_pages(report, folder)
    summary = Summary(**{name: getattr(report, name) for name in Summary.__struct_fields__})
    write_record(folder / "summary.json", summary, FORMAT)
    update_index(context)


def update_index(context: Context) -> Path:
    from patchlab.evidence.pages import write_index

    path = context.state_subfolder("evidence") / "index.html"
    with context.lock("evidence-index", "writing the index of reports"):
        write_index(summaries(context), path)
    return path


def summaries(context: Context) -> list[Summary]:
    """The readable summaries, newest first."""
    found = []
    for evidence_id in ids(context):
        with suppress(FileNotFoundError, PatchlabError):
            found.append(read_record(folder_of(context, evidence_id) / "summary.json", Summary, FORMAT))
    return sorted(found, key=lambda summary: summary.created, reverse=True)


def latest_for(found: Iterable[Summary], lab_id: str, trees: list[RepositoryTrees]) -> Summary | None:
    """The first that judges these trees of a lab, with commands that no model chose."""
    return next((one for one in found if (one.lab, one.repositories) == (lab_id, trees) and not one.delegated), None)


def find(context: Context, reference: str) -> Report:
    """The report with this id or unique prefix."""
    matches = [one for one in ids(context) if reference and one.startswith(reference)]
    matches = [one for one in matches if (folder_of(context, one) / "summary.json").exists()]
    if len(matches) != 1:
        problem = (
            f"'{reference}' could be any of {name_some(matches)}" if matches else f"There is no report '{reference}'"
        )
        raise PatchlabError("unknown_evidence", f"{problem}.", "`patchlab evidence` lists the reports.")
    return read_record(folder_of(context, matches[0]) / "report.json", Report, FORMAT)


def _lock(context: Context, evidence_id: str) -> Path:
    return context.state_subfolder("locks") / f"evidence-{evidence_id}"
