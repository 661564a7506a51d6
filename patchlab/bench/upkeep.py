"""Validating a suite's tasks again: to see that they still hold, or to accept edits to them."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from msgspec import Struct, structs

from patchlab.bench import consent
from patchlab.bench import task as tasks
from patchlab.bench.pool import Progress, local_pool
from patchlab.bench.suite import Suite
from patchlab.bench.task import Bundle, Unfit
from patchlab.bench.validation import validate
from patchlab.bench.workshop import Workshop
from patchlab.errors import PatchlabError, name_some
from patchlab.labs.plan import Confirm


class Finding(Struct, frozen=True):
    task: str
    valid: bool
    reason: str = ""


def revalidate(
    suite: Suite, ids: Sequence[str], jobs: int | None, progress: Progress, confirm: Confirm, *, update: bool
) -> list[Finding]:
    if request := consent.request_for(suite.folder, _wishes(suite, ids, as_edited=update)):
        confirm(request)
    findings, skipped = [], dict[str, str]()
    with suite.changing(), local_pool(suite.objects, jobs) as pool:
        bundles = suite.bundles(ids, skipped, as_edited=update)
        for bundle, future in pool.each(functools.partial(_check, suite, update), bundles):
            try:
                findings.append(finding := Finding(bundle.task.id, True, future.result()))
            except PatchlabError as error:
                findings.append(finding := Finding(bundle.task.id, False, error.message))
            progress(len(findings) + len(skipped), len(ids), finding.task, finding.valid, finding.reason or "valid")
    findings += [Finding(name, False, reason) for name, reason in skipped.items()]
    return sorted(findings, key=lambda one: one.task)


def _wishes(suite: Suite, ids: Sequence[str], *, as_edited: bool) -> Iterator[str]:
    for task in ids:
        with suppress(PatchlabError):  # It is named when its turn comes.
            yield from consent.wishes_in(suite.load(task, as_edited=as_edited).task.setup)


def _check(suite: Suite, update: bool, workshop: Workshop, old: Bundle) -> str:
    with workshop.desk() as desk:
        new = validate(workshop, desk, old)
    lost = set(old.task.fail_to_pass) - set(new.task.fail_to_pass)
    lost |= set(old.task.pass_to_pass) - {*new.task.pass_to_pass, *new.task.flaky}
    if not update:
        if lost:
            raise Unfit(f"These tests no longer do as recorded (--update records them afresh): {name_some(lost, 3)}.")
        return ""
    # Runs name a task by its seal, so one that is as it was keeps it.
    timeless = replace(new, task=structs.replace(new.task, seconds=old.task.seconds))
    unchanged = tasks.sealed(timeless).seal == old.task.seal
    tasks.save(timeless if unchanged else new, suite.folder / "tasks" / new.task.id)
    if unchanged and new.task.fail_to_pass + new.task.pass_to_pass != old.task.fail_to_pass + old.task.pass_to_pass:
        return "Its lists of tests were found afresh. To drop a test, name it under left_out in task.json."
    return "" if unchanged else "updated"
