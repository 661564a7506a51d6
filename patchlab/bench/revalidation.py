"""Validating a suite's tasks again: to see that they still hold, or to accept edits to them."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from msgspec import Struct, structs

from patchlab import events
from patchlab.bench import consent
from patchlab.bench import task as tasks
from patchlab.bench.environments import TaskEnvironments
from patchlab.bench.pool import local_pool
from patchlab.bench.reproduction import reproduce
from patchlab.bench.suite import Suite
from patchlab.bench.task import Bundle, InvalidTask
from patchlab.bench.validation import validate
from patchlab.errors import PatchlabError, name_some


class TaskValidity(Struct, frozen=True):
    task: str
    valid: bool
    reason: str = ""


def revalidate(suite: Suite, ids: Sequence[str], jobs: int | None, *, update: bool) -> list[TaskValidity]:
    consent.require(suite.context, suite.folder, _needs_consent(suite, ids, as_edited=update))
    results, skipped = [], dict[str, str]()
    with suite.changing(), local_pool(suite.context, suite.objects, jobs) as pool:
        bundles = suite.bundles(ids, skipped, as_edited=update)
        for bundle, future in pool.each(functools.partial(_check, suite, update), bundles):
            try:
                result = TaskValidity(bundle.task.id, True, future.result())
            except PatchlabError as error:
                result = TaskValidity(bundle.task.id, False, error.message)
            results.append(result)
            done = len(results) + len(skipped)
            suite.context.emit(events.TaskDone(done, len(ids), result.task, result.valid, result.reason or "valid"))
    results += [TaskValidity(name, False, reason) for name, reason in skipped.items()]
    return sorted(results, key=lambda one: one.task)


def _needs_consent(suite: Suite, ids: Sequence[str], *, as_edited: bool) -> Iterator[str]:
    for task in ids:
        with suppress(PatchlabError):  # The validation itself reports this error.
            yield from consent.describe_setup(suite.load(task, as_edited=as_edited).task.setup)


def _is_unaltered(suite: Suite, task: str) -> bool:
    with suppress(PatchlabError):
        return bool(suite.load(task))
    return False


def _check(suite: Suite, update: bool, environments: TaskEnvironments, old: Bundle) -> str:
    with environments.scratch() as scratch:
        new = reproduce(scratch, old)[0] if old.task.issue else validate(scratch, old)
    lost = set(old.task.fail_to_pass) - set(new.task.fail_to_pass)
    lost |= set(old.task.pass_to_pass) - {*new.task.pass_to_pass, *new.task.flaky}
    if not update:
        if lost:
            raise InvalidTask(
                f"These tests no longer do as recorded (--update records them afresh): {name_some(lost, 3)}."
            )
        return ""
    # Runs identify a task by its hash, so a new timing alone must not change it.
    with_old_time = replace(new, task=structs.replace(new.task, seconds=old.task.seconds))
    if with_old_time == old and _is_unaltered(suite, old.task.id):  # Saving it in a later format would change it too.
        return ""
    unchanged = tasks.with_hashes(with_old_time).seal == old.task.seal
    tasks.save(with_old_time if unchanged else new, suite.folder / "tasks" / new.task.id)
    if unchanged and new.task.fail_to_pass + new.task.pass_to_pass != old.task.fail_to_pass + old.task.pass_to_pass:
        return "Its lists of tests were found afresh. To drop a test, name it under left_out in task.json."
    return "" if unchanged else "updated"
