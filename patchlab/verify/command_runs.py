"""Making one command's runs in a verification's sandboxes, and checking the shortcuts that they take."""

from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from functools import cached_property

from patchlab import events
from patchlab.context import Context
from patchlab.errors import counted, name_some
from patchlab.evidence.classes import Trial
from patchlab.evidence.invocations import attempts_of, exit_code_of
from patchlab.evidence.random_ids import with_stable_ids
from patchlab.evidence.replies import Reply
from patchlab.evidence.report import Diagnosis, Origin, Report, Run, Side
from patchlab.evidence.results import Results
from patchlab.records.lab import now
from patchlab.verify import diagnoses
from patchlab.verify.baselines import Baseline
from patchlab.verify.options import VerifyOptions
from patchlab.verify.sandboxes import TestSandbox
from patchlab.verify.selection import SHORT_SECONDS, disagreements, needless_tests
from patchlab.verify.shortcuts import Shortcuts, StartAgain, Version

SIDES: tuple[Side, Side] = ("before", "after")


@dataclass
class CommandRuns:
    context: Context
    report: Report
    number: int
    folder: str  # What its tests' names begin with.
    origins: Sequence[Origin]
    sandbox: Callable[[Origin, Side], TestSandbox]
    options: VerifyOptions
    shortcuts: Shortcuts

    _replies: dict[Version, list[Reply]] = field(init=False)
    _carried: dict[Origin, int] = field(init=False)  # How many runs before the patch reused leftover files.
    _needless: Collection[str] = ()
    _unconfirmed: set[Version] = field(default_factory=set)  # Those whose last run had a shortcut that can fail a test.
    _took_shortcut: bool = False

    def __post_init__(self) -> None:
        self._replies = {version: [] for version in self.sides}
        self._carried = dict.fromkeys(self.origins, 0)

    @property
    def sides(self) -> list[Version]:
        return [(origin, side) for origin in self.origins for side in SIDES]

    def run(self, due: Sequence[Version]) -> dict[Origin, Trial]:
        """Run each of these once more. The first call is for all sides."""
        if attempts := max(map(len, self._replies.values())):
            # The last of the usual reruns has the machine to itself.
            self._add(self._run_all(dict.fromkeys(due, self._needless), alone=attempts >= self.options.reruns))
        else:
            self._run_first()
        return self._checked(self._replies)

    def confirm(self) -> None:
        """What has failed only while others ran, or while it was watched, must fail on its own too."""
        due = [one for one in self.sides if one in self._unconfirmed and _has_failure(self._replies[one][0])]
        if further := self._run_all(dict.fromkeys(due, self._needless), alone=True):
            self._checked(self._replies | {one: [*self._replies[one], reply] for one, reply in further.items()})

    def left_files(self, origin: Origin) -> bool:
        return any(one.cleared for one in self._replies[origin, "before"])

    def run_on_leftovers(self, origin: Origin) -> dict[Origin, Trial]:
        self._add(self._run_all({(origin, "before"): self._needless}, alone=True, reuse_files=True))
        self._carried[origin] += 1
        return self._checked(self._replies)

    def finish(self) -> None:
        """Say what was left out, and remember the whole runs for later verifications."""
        command, replies = self.report.commands[self.number].text, self._replies
        if left_out := max((one.left_out for some in replies.values() for one in some[1:]), default=0):
            self.report.notes.append(
                f"Reruns of `{command}` left out {counted(left_out, 'test')} that passed in every first run, and "
                "called nothing that the patch changes."
            )
        if used := {baseline.report for version, baseline in self._baselines.items() if replies[version][0].left_out}:
            self.report.notes.append(
                f"Without the patch, some tests of `{command}` are remembered as passing from today's report "
                f"{name_some(used)}. --exhaustive runs them."
            )
        for version, file in self.shortcuts.baselines.items():
            if self._needless and version in replies and not replies[version][0].left_out:
                file.save(self.report.id, replies[version][0])

    @cached_property
    def _baselines(self) -> dict[Version, Baseline]:
        """None are used if a whole run would then start later than it could."""
        files = self.shortcuts.baselines
        found = {version: one for version in self.sides if version in files and (one := files[version].load())}
        return found if len(found) == len(self.origins) or self.shortcuts.at_once < len(self.sides) else {}

    def _run_first(self) -> None:
        """With a baseline, the runs with the patch come first, and show which tests the other side needs."""
        due: dict[Version, Collection[str]] = dict.fromkeys(self.sides, ())
        if self._baselines:
            self._add(self._run_all({(origin, "after"): due.pop((origin, "after")) for origin in self.origins}))
            needless = self._find_needless()
            due |= {version: needless.intersection(one.passed) for version, one in self._baselines.items()}
        self._add(self._run_all(due))
        for version, baseline in self._baselines.items():
            if (reply := self._replies[version][0]).left_out and not baseline.agrees_with(reply):
                raise self._start_again(f"no longer ends as it did for report {baseline.report}", {})
        self._needless = self._find_needless()

    def _find_needless(self) -> set[str]:
        before, after = (
            [reply for origin in self.origins for reply in self._replies[origin, side][:1]] for side in SIDES
        )
        return needless_tests(before, after)

    def _run_all(
        self, due: Mapping[Version, Collection[str]], *, alone: bool = False, reuse_files: bool = False
    ) -> dict[Version, Reply]:
        """`due` has the tests that each leaves out. The next run starts early only if one is not short."""
        width = 1 if alone else min(self.shortcuts.at_once, len(due))
        sandboxes, shared = {version: self.sandbox(*version) for version in due}, False
        futures: dict[Version, Future[tuple[Reply, Run, Diagnosis | None]]] = {}
        with ThreadPoolExecutor(width) as pool:
            try:
                for version, leave_out in due.items():
                    shared = shared or (width > 1 and not all(one.done() for one in futures.values()))
                    futures[version] = pool.submit(
                        self._run_one, version, leave_out, shared=width > 1, reuse_files=reuse_files
                    )
                    wait([futures[version]], 0 if shared else SHORT_SECONDS)
                done = {version: future.result() for version, future in futures.items()}
            except BaseException:
                pool.shutdown(wait=False, cancel_futures=True)
                for sandbox in sandboxes.values():
                    sandbox.interrupt()
                raise
        for version, (reply, run, diagnosis) in done.items():
            watched = any(one.unaffected is not None for one in reply.invocations)
            doubtful = shared or (watched and (_has_failure(reply) or bool(diagnosis)))
            self._unconfirmed = self._unconfirmed | {version} if doubtful else self._unconfirmed - {version}
            self._took_shortcut |= doubtful or bool(reply.left_out)
            if reply.crowded:
                raise self._start_again("left the machine short of memory", {})
            if diagnosis and (doubtful or due[version]):
                raise self._start_again(f"gave no evidence ({diagnosis.kind})", {})
            self.report.runs.append(run)
            if diagnosis:
                self.report.diagnoses += [] if reuse_files else [diagnosis]
                reply.exit_code = None  # So that the run does not count.
        return {version: reply for version, (reply, _, _) in done.items()}

    def _run_one(
        self, version: Version, leave_out: Collection[str], *, shared: bool, reuse_files: bool
    ) -> tuple[Reply, Run, Diagnosis | None]:
        (origin, side), command = version, self.report.commands[self.number]
        attempt, sandbox = len(self._replies[version]) + 1, self.sandbox(*version)
        self.context.emit(events.TestsStarted(command.text, side, origin, attempt, reuses_files=reuse_files))
        watch, started = self.shortcuts.watch if (side, attempt) == ("after", 1) else (), now()
        afresh = attempt > 1 and not reuse_files
        reply = sandbox.run(self.number, afresh=afresh, shared=shared, watch=watch, leave_out=leave_out)
        run = Run(
            self.number,
            origin,
            side,
            attempt,
            sandbox.spec.workspace.tree,
            started,
            reply.seconds,
            exit_code_of(reply),
            len(reply.results.outcomes) - reply.left_out if reply.results else None,
            reply.output,
            reply.left_out,
            remembered=attempt == 1 and bool(reply.left_out),
        )
        return reply, run, diagnoses.of_reply(reply, command, side, self.options.timeout)

    def _add(self, replies: Mapping[Version, Reply]) -> None:
        for version, reply in replies.items():
            self._replies[version].append(reply)
            first = self._replies[version][0].results
            if first and reply.results and first.outcomes == reply.results.outcomes:
                reply.results.outcomes = first.outcomes  # A large suite's would take much memory.

    def _checked(self, replies: Mapping[Version, list[Reply]]) -> dict[Origin, Trial]:
        attempts = attempts_of([reply for some in replies.values() for reply in some])
        if self.folder:
            attempts = [replace(one, results=one.results and _all_within(self.folder, one.results)) for one in attempts]
        in_turn = iter(attempts)
        stable = with_stable_ids([[next(in_turn) for _ in some] for some in replies.values()])
        sides, trials, varied = dict(zip(replies, stable, strict=True)), {}, dict[str, set[Side]]()
        for (_, side), some in sides.items() if self._took_shortcut else ():
            for name in disagreements(some):
                varied.setdefault(name, set()).add(side)
        if varied:
            raise self._start_again(f"gave other outcomes in a rerun: {name_some(varied, 3)}", varied)
        for origin, count in self._carried.items():
            before = sides[origin, "before"]
            trials[origin] = Trial(before[: len(before) - count], sides[origin, "after"], before[len(before) - count :])
        return trials

    def _start_again(self, what: str, varied: Mapping[str, set[Side]]) -> StartAgain:
        for file in self.shortcuts.baselines.values():
            file.forget()
        command = self.report.commands[self.number].text
        return StartAgain(f"With the sides run at once or tests left out, `{command}` {what}.", self.number, varied)


def _has_failure(reply: Reply) -> bool:
    return bool(exit_code_of(reply)) or any("failed" in one.outcomes.values() for one in reply.invocations)


def within(folder: str, name: str) -> str:
    """A name that tells one project's test from another's."""
    return name if not folder or name.startswith((f"{folder}/", f"{folder}::")) else f"{folder}::{name}"


def _all_within(folder: str, results: Results) -> Results:
    return results.renamed({name: within(folder, name) for name in results.outcomes})
