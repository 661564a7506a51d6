"""What killed verifications and benchmarks have left. None of it is a user's work."""

import shutil

from patchlab.context import Context
from patchlab.evidence import report_store
from patchlab.sandbox.sandbox import remove_sandbox


def is_orphaned(context: Context, owner: str) -> bool:
    """Whether a container's or volume's owner is a verification, or a benchmark's attempt, that has ended."""
    evidence_id = owner.removeprefix(report_store.OWNER_PREFIX)
    return evidence_id != owner and not report_store.is_in_progress(context, evidence_id)


def remove_orphans(context: Context, *, dry_run: bool = False) -> list[str]:
    """Returns the containers' names."""
    if not dry_run:
        for folder in report_store.abandoned(context):
            shutil.rmtree(folder, ignore_errors=True)
    names = [name for name, owner, _ in context.engine.containers.listing() if is_orphaned(context, owner)]
    for name in () if dry_run else names:
        remove_sandbox(context.engine, name)
    return names
