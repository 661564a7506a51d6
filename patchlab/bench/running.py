"""Executing or resuming a run."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from patchlab import events
from patchlab.bench import consent
from patchlab.bench.agents import Agent, AgentSetup
from patchlab.bench.attempts import AttemptRequest, attempt, failure_of
from patchlab.bench.pool import Pool, local_pool
from patchlab.bench.results import FAULTS, PATCH, Outcome, Result, event
from patchlab.bench.runs import Entry, Run, RunFolder, Slot, runs_of
from patchlab.bench.suite import Suite
from patchlab.bench.task import digest
from patchlab.errors import PatchlabError, counted
from patchlab.evidence.redaction import redactor
from patchlab.locks import locked_if_free

_NAME_LENGTH = 60


@dataclass(frozen=True)
class ExecutionOptions:
    """Options that are not part of a run's identity."""

    jobs: int | None = None
    scheduler: str | None = None
    afresh: bool = False  # Never resume.
    retry: bool = False  # Resume even a finished run, and repeat its faults.


@dataclass(frozen=True)
class Selection:
    task_hashes: dict[str, str]  # The hash of each runnable task, by id.
    places: list[tuple[Path, str]]  # Their repositories, and their folders in those.
    skipped: dict[str, str]


def select(suite: Suite, ids: Sequence[str], *, needs_oracle: bool = False) -> Selection:
    task_hashes, places, needs, skipped = {}, set(), set[str](), dict[str, str]()
    for bundle in suite.bundles(ids, skipped):
        if needs_oracle and bundle.task.issue:
            skipped[bundle.task.id] = "It is an open issue, which has no oracle."
            suite.context.warn("task_skipped", f"Skipping {bundle.task.id}. {skipped[bundle.task.id]}")
            continue
        task_hashes[bundle.task.id] = bundle.task.seal
        places.add((Path(bundle.task.repository), bundle.task.folder))
        needs.update(consent.describe_setup(bundle.task.setup))
    if not task_hashes:
        hint = "The warnings above say why." if skipped else "`patchlab bench mine` makes some."
        if not skipped and suite.record().unreproduced:
            hint = "No issue has been reproduced. `patchlab bench list DIR --rejected` says why."
        raise PatchlabError("no_tasks", f"There is no task to run in {suite.folder}.", hint)
    consent.require(suite.context, suite.folder, needs)
    return Selection(task_hashes, sorted(places), skipped)


def run_agent(
    suite: Suite,
    selection: Selection,
    agent_setup: AgentSetup,
    name: str | None,
    attempts: int,
    execution: ExecutionOptions,
) -> RunFolder:
    redact = redactor([*suite.context.environment.items(), *agent_setup.given_variables])
    if len(name := name or redact(agent_setup.name)) > _NAME_LENGTH:
        name = f"{name[: _NAME_LENGTH - 8]}...{digest(name.encode(errors='replace'))[:5]}"
    tasks = {task: Entry(seal, list(range(1, attempts + 1))) for task, seal in selection.task_hashes.items()}
    run = Run(name=name, agent=agent_setup.agent, tasks=tasks)
    return _execute(suite, run, lambda slot: AttemptRequest(suite.load(slot[0]), slot[1], agent_setup), execution)


def grade_patches(
    suite: Suite,
    selection: Selection,
    patches: Mapping[Slot, bytes],
    name: str,
    execution: ExecutionOptions,
    *,
    from_root: bool,
) -> RunFolder:
    run = _run_of_patches(name, selection, {slot: digest(patch) for slot, patch in patches.items()})

    def request(slot: Slot) -> AttemptRequest:
        return AttemptRequest(suite.load(slot[0]), slot[1], AgentSetup(run.agent), patches[slot], from_root)

    return _execute(suite, run, request, execution)


def replay(earlier: RunFolder, selection: Selection, execution: ExecutionOptions) -> RunFolder:
    """Grade a run's patches again, on the tasks as they are now."""
    earlier.require_unaltered()
    suite, hashes = earlier.suite, {(one.task, one.attempt): one.hashes[PATCH] for one, _ in earlier.patches()}
    run = _run_of_patches(earlier.run.name, selection, hashes)
    run.replay_of, agent_setup = earlier.run.id, AgentSetup(run.agent)

    def request(slot: Slot) -> AttemptRequest:
        return AttemptRequest(suite.load(slot[0]), slot[1], agent_setup, (earlier.place(slot) / PATCH).read_bytes())

    return _execute(suite, run, request, execution)


def _run_of_patches(name: str, selection: Selection, hashes: Mapping[Slot, str]) -> Run:
    tasks: dict[str, Entry] = {}
    for task, number in sorted(slot for slot in hashes if slot[0] in selection.task_hashes):
        tasks.setdefault(task, Entry(selection.task_hashes[task], [])).attempts.append(number)
    if not tasks:
        raise PatchlabError("no_tasks", "There is no patch for any of the tasks.", "`patchlab bench list` shows them.")
    agent = Agent(kind="patches", hashes={"patches": digest(repr(sorted(hashes.items())).encode())})
    return Run(name=name, agent=agent, tasks=tasks)


def _execute(
    suite: Suite, run: Run, request: Callable[[Slot], AttemptRequest], execution: ExecutionOptions
) -> RunFolder:
    with _locked_run(suite, run, execution) as folder:
        run, slots = folder.run, folder.run.slots
        done = {
            (one.task, one.attempt) for one in folder.results() if not (execution.retry and one.failure_class in FAULTS)
        }
        due = [slot for slot in slots if slot not in done]
        with _pool(suite, run, execution) as pool:
            resumed = (folder.path / "manifest.json").exists()
            run.finished, run.hashes = None, {}
            folder.save()
            folder.trace([event("run_resumed" if resumed else "run_started", run=run.id, due=len(due))])
            start = f"Going on with run {run.id} (--afresh starts another)" if resumed else f"Run {run.id}"
            work = "to grade again" if run.replay_of else "to make"
            suite.context.info("bench_run_started", f"{start}: {counted(len(due), 'attempt')} {work}, by {run.name}.")
            for number, (sent, future) in enumerate(pool.each(attempt, map(request, due)), len(done) + 1):
                if future.cancelled():
                    raise PatchlabError("cluster", "The cluster has gone.", "The same command goes on with the run.")
                outcome = _fault_outcome(sent, error) if (error := future.exception()) else future.result()
                folder.record(outcome)
                result = outcome.result
                label = result.task + f" #{result.attempt}" * (len(slots) > len(run.tasks))
                line = "solved" if result.solved else f"{result.failure_class}: {result.detail}"
                suite.context.emit(events.TaskDone(number, len(slots), label, result.solved, line))
        folder.trace([event("run_finished", run=run.id)])
        folder.finish()
    return folder


@contextmanager
def _locked_run(suite: Suite, run: Run, execution: ExecutionOptions) -> Iterator[RunFolder]:
    """Lock the latest identical run if it can be resumed and is not in use, or else a new one."""
    same = (run.name, run.agent, run.tasks, run.replay_of)
    matching = [
        one for one in runs_of(suite) if (one.run.name, one.run.agent, one.run.tasks, one.run.replay_of) == same
    ]
    earlier = [one for one in matching[-1:] if not execution.afresh and (execution.retry or not one.run.finished)]
    if execution.retry and not earlier:
        hint = "Give --retry with the flags that the run had, on the same tasks."
        raise PatchlabError("unknown_run", "There is no such run to try again.", hint)
    last = [one.run for one in runs_of(suite) if (one.run.name, one.run.replay_of) == (run.name, run.replay_of)][-1:]
    if last and not (last[0].finished or earlier or execution.afresh):
        what = "tasks or attempts" if last[0].agent == run.agent else "flags, variables or files"
        suite.context.warn(
            "bench_run_abandoned", f"Run {last[0].id} is unfinished, but had other {what}, so this one starts over."
        )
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


def _pool(suite: Suite, run: Run, execution: ExecutionOptions) -> AbstractContextManager[Pool]:
    if not execution.scheduler:
        return local_pool(suite.context, suite.objects, execution.jobs)
    try:
        from patchlab.bench.cluster import cluster_pool
    except ModuleNotFoundError as error:
        hint = "In a clone of Patchlab, run: pip install '.[cluster]'"
        raise PatchlabError("no_extra", "--scheduler needs Dask, which is not installed.", hint) from error
    return cluster_pool(suite.context, execution.scheduler, f"patchlab-{run.id}", suite.objects, execution.jobs)


def _fault_outcome(request: AttemptRequest, error: BaseException) -> Outcome:
    """For an attempt that returned nothing, such as one that crashed several workers."""
    failure_class, detail = failure_of(error)
    result = Result(task=request.bundle.task.id, attempt=request.attempt, failure_class=failure_class, detail=detail)
    return Outcome(result, events=[event("graded", solved=False, failure_class=failure_class)])
