"""Carrying out a run, or going on with one that was cut short."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from patchlab.bench import consent
from patchlab.bench.agents import Agent, Brief
from patchlab.bench.attempts import Errand, attempt, classed
from patchlab.bench.pool import Pool, Progress, local_pool
from patchlab.bench.results import FAULTS, PATCH, Outcome, Result, event
from patchlab.bench.runs import Entry, Run, RunFolder, Slot, runs_of
from patchlab.bench.suite import Suite
from patchlab.bench.task import digest
from patchlab.errors import PatchlabError, counted
from patchlab.evidence.redaction import redactor
from patchlab.labs.plan import Confirm
from patchlab.records.locks import locked_if_free

log = logging.getLogger(__name__)

_NAME_LENGTH = 60


@dataclass(frozen=True)
class Manner:
    """How a run is carried out, which does not change what it is."""

    progress: Progress
    jobs: int | None = None
    scheduler: str | None = None
    afresh: bool = False  # Never go on with an earlier run.
    retry: bool = False  # Go on even with a finished one, and try its faults again.


@dataclass(frozen=True)
class Selection:
    seals: dict[str, str]  # Of the tasks that can be run.
    places: list[tuple[Path, str]]  # Their repositories, and their folders in those.
    skipped: dict[str, str]


def select(suite: Suite, ids: Sequence[str], confirm: Confirm) -> Selection:
    seals, roots, wishes, skipped = {}, set(), set[str](), dict[str, str]()
    for bundle in suite.bundles(ids, skipped):
        seals[bundle.task.id] = bundle.task.seal
        roots.add((Path(bundle.task.repository), bundle.task.folder))
        wishes.update(consent.wishes_in(bundle.task.setup))
    if not seals:
        hint = "The warnings above say why." if skipped else "`patchlab bench mine` makes some."
        raise PatchlabError("no_tasks", f"There is no task to run in {suite.folder}.", hint)
    if request := consent.request_for(suite.folder, wishes):
        confirm(request)
    return Selection(seals, sorted(roots), skipped)


def run_agent(
    suite: Suite, chosen: Selection, brief: Brief, name: str | None, attempts: int, manner: Manner
) -> RunFolder:
    hide = redactor([*os.environ.items(), *((name, value) for name, value in brief.variables.items() if value)])
    if len(name := name or hide(brief.name)) > _NAME_LENGTH:
        name = f"{name[: _NAME_LENGTH - 8]}...{digest(name.encode(errors='replace'))[:5]}"
    tasks = {task: Entry(seal, list(range(1, attempts + 1))) for task, seal in chosen.seals.items()}
    run = Run(name=name, agent=brief.agent, tasks=tasks)
    return _carry_out(suite, run, lambda slot: Errand(suite.load(slot[0]), slot[1], brief), manner)


def grade_patches(
    suite: Suite, chosen: Selection, patches: Mapping[Slot, bytes], name: str, manner: Manner, *, from_root: bool
) -> RunFolder:
    run = _of_patches(name, chosen, {slot: digest(patch) for slot, patch in patches.items()})
    brief = Brief(run.agent)
    return _carry_out(
        suite, run, lambda slot: Errand(suite.load(slot[0]), slot[1], brief, patches[slot], from_root), manner
    )


def replay(earlier: RunFolder, chosen: Selection, manner: Manner) -> RunFolder:
    """Grade a run's patches again, on the tasks as they are now."""
    earlier.require_unaltered()
    suite, hashes = earlier.suite, {(one.task, one.attempt): one.hashes[PATCH] for one, _ in earlier.patches()}
    run = _of_patches(earlier.run.name, chosen, hashes)
    run.replay_of, brief = earlier.run.id, Brief(run.agent)

    def errand(slot: Slot) -> Errand:
        return Errand(suite.load(slot[0]), slot[1], brief, (earlier.place(slot) / PATCH).read_bytes())

    return _carry_out(suite, run, errand, manner)


def _of_patches(name: str, chosen: Selection, hashes: Mapping[Slot, str]) -> Run:
    tasks: dict[str, Entry] = {}
    for task, number in sorted(slot for slot in hashes if slot[0] in chosen.seals):
        tasks.setdefault(task, Entry(chosen.seals[task], [])).attempts.append(number)
    if not tasks:
        raise PatchlabError("no_tasks", "There is no patch for any of the tasks.", "`patchlab bench list` shows them.")
    agent = Agent(kind="patches", hashes={"patches": digest(repr(sorted(hashes.items())).encode())})
    return Run(name=name, agent=agent, tasks=tasks)


def _carry_out(suite: Suite, run: Run, errand: Callable[[Slot], Errand], manner: Manner) -> RunFolder:
    with _claimed(suite, run, manner) as folder:
        run, slots = folder.run, folder.run.slots
        done = {
            (one.task, one.attempt) for one in folder.results() if not (manner.retry and one.failure_class in FAULTS)
        }
        due = [slot for slot in slots if slot not in done]
        with _pool(suite, run, manner) as pool:
            resumed = (folder.path / "manifest.json").exists()
            run.finished, run.hashes = None, {}
            folder.save()
            folder.trace([event("run_resumed" if resumed else "run_started", run=run.id, due=len(due))])
            start = f"Going on with run {run.id} (--afresh starts another)" if resumed else f"Run {run.id}"
            work = "to grade again" if run.replay_of else "to make"
            log.info("%s: %s %s, by %s.", start, counted(len(due), "attempt"), work, run.name)
            for number, (asked, future) in enumerate(pool.each(attempt, map(errand, due)), len(done) + 1):
                if future.cancelled():
                    raise PatchlabError("cluster", "The cluster has gone.", "The same command goes on with the run.")
                outcome = _fault(asked, error) if (error := future.exception()) else future.result()
                folder.record(outcome)
                result = outcome.result
                label = result.task + f" #{result.attempt}" * (len(slots) > len(run.tasks))
                line = "solved" if result.solved else f"{result.failure_class}: {result.detail}"
                manner.progress(number, len(slots), label, result.solved, line)
        folder.trace([event("run_finished", run=run.id)])
        folder.finish()
    return folder


@contextmanager
def _claimed(suite: Suite, run: Run, manner: Manner) -> Iterator[RunFolder]:
    """The latest run of just this kind, if there is more to do in it and no other command is at it. Else a new one."""
    same = (run.name, run.agent, run.tasks, run.replay_of)
    alike = [one for one in runs_of(suite) if (one.run.name, one.run.agent, one.run.tasks, one.run.replay_of) == same]
    earlier = [one for one in alike[-1:] if not manner.afresh and (manner.retry or not one.run.finished)]
    if manner.retry and not earlier:
        hint = "Give --retry with the flags that the run had, on the same tasks."
        raise PatchlabError("unknown_run", "There is no such run to try again.", hint)
    last = [one.run for one in runs_of(suite) if (one.run.name, one.run.replay_of) == (run.name, run.replay_of)][-1:]
    if last and not (last[0].finished or earlier or manner.afresh):
        what = "tasks or attempts" if last[0].agent == run.agent else "flags, variables or files"
        log.warning("Run %s is unfinished, but had other %s, so this one starts over.", last[0].id, what)
    for folder in (*earlier, RunFolder(suite, run)):
        with ExitStack() as stack:
            folder.path.mkdir(parents=True, exist_ok=True)
            if stack.enter_context(locked_if_free(folder.path / ".lock")):
                stack.callback(_drop_if_unstarted, folder)
                yield folder
                return


def _drop_if_unstarted(folder: RunFolder) -> None:
    if not (folder.path / "manifest.json").exists():
        (folder.path / ".lock").unlink()
        folder.path.rmdir()


def _pool(suite: Suite, run: Run, manner: Manner) -> AbstractContextManager[Pool]:
    if not manner.scheduler:
        return local_pool(suite.objects, manner.jobs)
    try:
        from patchlab.bench.cluster import cluster_pool
    except ModuleNotFoundError as error:
        hint = "In a clone of Patchlab, run: pip install '.[cluster]'"
        raise PatchlabError("no_extra", "--scheduler needs Dask, which is not installed.", hint) from error
    return cluster_pool(manner.scheduler, f"patchlab-{run.id}", suite.objects, manner.jobs)


def _fault(errand: Errand, error: BaseException) -> Outcome:
    """As when an attempt has taken several workers down in turn."""
    failure_class, detail = classed(error)
    result = Result(task=errand.bundle.task.id, attempt=errand.attempt, failure_class=failure_class, detail=detail)
    return Outcome(result, events=[event("graded", solved=False, failure_class=failure_class)])
