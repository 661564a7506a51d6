"""The entry to the API. Each method imports what it needs, so that a command pays only for its own."""

import os
import re
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from patchlab import events
from patchlab.api import lab_views, views
from patchlab.api.jobs import Job, one_call
from patchlab.api.keywords import (
    Amount,
    CheckKeywords,
    CreateKeywords,
    Keywords,
    Paths,
    PathText,
    ReplayKeywords,
    RunKeywords,
    VerifyKeywords,
)
from patchlab.api.lab import Lab
from patchlab.api.recovery import find_lab, recovered_labs
from patchlab.context import Context, Streams, TrustPolicy
from patchlab.errors import Loss, PatchlabError, UsageError
from patchlab.labs.lab import Lab as StoredLab
from patchlab.labs.lab import all_labs
from patchlab.records import runs

if TYPE_CHECKING:
    from patchlab.api.bench import Bench
    from patchlab.api.preflight import Preflight
    from patchlab.api.setup import Setup
    from patchlab.api.tool_check import ToolCheck

_FOLDER_VARIABLES = ("PATCHLAB_HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME")


class Patchlab:
    """It prints nothing and asks nothing, holds nothing open between calls, and may be shared among threads."""

    def __init__(
        self,
        *,
        home: PathText | None = None,
        cwd: PathText | None = None,
        environment: Mapping[str, str] | None = None,
        on_event: Callable[[events.Event], None] | None = None,
        streams: Streams | None = None,
        interactive: bool = False,
    ) -> None:
        """`home` means what PATCHLAB_HOME means. `cwd` and `environment` take the place of the process's own.

        `on_event` hears of every call's events, from whichever thread has them. With `streams`, tools use those
        instead of giving Output events. `interactive` raises ConsentRequired for a project's recipe for its image too,
        which is otherwise left out with a warning.
        """
        self._cwd = None if cwd is None else Path(cwd).absolute()
        self._environment = None if environment is None else dict(environment)
        self._on_event, self._streams, self._interactive = on_event, streams, interactive
        self._declined: set[str] = set()
        self._overrides: dict[str, str] = {}
        if home is not None:
            self._overrides["PATCHLAB_HOME"] = str(self._context().path(os.fspath(home)))

    # Labs

    def create(
        self, source: Paths = (), *, name: str | None = None, **keywords: Unpack[CreateKeywords]
    ) -> Job[views.SessionResult]:
        """Copy folders of git repositories, or clones of URLs, into a new sandbox, and run a tool there."""
        from patchlab.api.sessions import create_job

        given = Keywords(keywords, CreateKeywords).including(source=source, name=name)
        return create_job(self._context(given), given)

    def preflight(
        self, source: Paths = (), *, name: str | None = None, **keywords: Unpack[CreateKeywords]
    ) -> "Preflight":
        """What `create` would detect and withhold, and what would stop it. It makes nothing but a URL's clone."""
        from patchlab.api.preflight import preflight

        given = Keywords(keywords, CreateKeywords).including(source=source, name=name)
        with one_call(self._context(given)) as context:
            return preflight(context, given)

    def keywords_for(self, places: Sequence[str]) -> dict[str, list[str]]:
        """`source`, `mount` and `scope` for folders, URLs and files. A file brings its repository, and is the scope."""
        from patchlab.api.preflight import keywords_for

        with self._call() as context:
            return keywords_for(context, places)

    def lab(self, reference: str | None = None) -> Lab:
        """By its id, a prefix of that, or its name. With none, the working folder's latest."""
        with self._call() as context:
            return Lab(self, find_lab(context, reference))

    def labs(self) -> list[views.LabSummary]:
        """Oldest first."""
        with self._call() as context:
            return lab_views.lab_summaries(context, recovered_labs(context, warn=True))

    def wait(
        self, labs: str | Lab | Sequence[str | Lab], *, all: bool = False, timeout: Amount = None
    ) -> Job[list[views.LabSummary]]:
        """Wait until one of them, or `all`, has stopped working, and return those that have.

        At the `timeout` it fails with the code `wait_timeout`. Cancelling the job leaves the labs running.
        """
        from patchlab.api.activity import wait_job
        from patchlab.settings.values import parse_duration

        listed = [labs] if isinstance(labs, str | Lab) else labs
        if not (references := [one.id if isinstance(one, Lab) else one for one in listed]):
            raise UsageError("There is no lab to wait for.", "Name at least one.")
        seconds = Keywords({"timeout": timeout}).one("timeout", parse_duration)
        return wait_job(self._context(), references, every=all, timeout=seconds)

    def overview(self) -> list[views.LabOverview]:
        """The labs with their tasks and verdicts, for a dashboard. It does not look into running sandboxes."""
        from patchlab.api.runs import overview
        from patchlab.evidence import report_store

        with self._call() as context:
            labs = recovered_labs(context)
            summaries, reports = lab_views.lab_summaries(context, labs, fetch=False), report_store.summaries(context)
            return [overview(lab, summary, reports) for lab, summary in zip(labs, summaries, strict=True)]

    def lab_names(self) -> list[str]:
        """Every id and name, for completion. It changes nothing."""
        with self._call() as context:
            return [word for lab in all_labs(context) for word in (lab.id, lab.name) if word]

    def gc(
        self,
        *,
        older_than: float | str = 7,
        dry_run: bool = False,
        force: bool = False,
        answers: Mapping[Loss, bool] = {},
    ) -> views.GcResult:
        """Remove what has not been used for some days, or has no lab. Whatever holds work stays, and is in `losses`."""
        from patchlab.labs.cleanup.gc import GarbageCollection

        days = Keywords({"older_than": older_than}).one("older_than", _parse_days) or 0
        with self._call() as context:
            recovered_labs(context)
            collection = GarbageCollection(context, time.time() - days * 86400, None if force else answers, dry_run)
            return views.GcResult(
                dry_run, [views.extended(views.GcItem, one) for one in collection.run()], collection.unanswered
            )

    # Patch files and evidence

    def apply_patch(self, folder: PathText, patch: PathText, *, dry_run: bool = False) -> views.PatchFileResult:
        """Apply a patch file to a working tree, whole or not at all."""
        import tempfile

        from patchlab.workspace.patches import apply_patch_file

        with self._call() as context, tempfile.TemporaryFile() as scratch:
            if not (target := context.path(Path(folder))).is_dir():
                raise PatchlabError(
                    "invalid_source", f"{folder} is not a folder.", "Use `patchlab apply FOLDER PATCH_FILE`."
                )
            root, paths = apply_patch_file(context, target, context.path(Path(patch)), scratch, dry_run=dry_run)
        return views.PatchFileResult(
            dry_run, {str(root): views.PatchedRepository("working_tree" if paths else "nothing", paths)}
        )

    def verify(
        self,
        source: PathText = ".",
        *,
        patch: PathText | None = None,
        base: str | None = None,
        from_: str | None = None,
        pr: int | None = None,
        **keywords: Unpack[VerifyKeywords],
    ) -> Job[views.Verification]:
        """Run the same tests without and with a patch file, or what a branch or a pull request adds to `base`."""
        from patchlab.api.verification import branch_job, patch_file_job

        given = Keywords(keywords, VerifyKeywords).including(source=source, patch=patch, base=base, from_=from_, pr=pr)
        context = self._context(given)
        if patch is None:
            return branch_job(context, given)
        return patch_file_job(context, given, context.path(Path(source)), context.path(Path(patch)))

    def replay(self, report: str, **keywords: Unpack[ReplayKeywords]) -> Job[views.Verification]:
        """Run an earlier verification again, on its own trees."""
        from patchlab.api.verification import replay_job

        given = Keywords(keywords, ReplayKeywords)
        return replay_job(self._context(given), given, report)

    def sample_report(self, *, out: PathText | None = None) -> views.Verification:
        """Write a report of invented runs, to show what evidence looks like."""
        from patchlab.api.verification import sample_job

        return sample_job(self._context(), Keywords({"out": out})).result()

    def evidence(self) -> list[views.ReportSummary]:
        """The reports of all verifications, newest first."""
        from patchlab.evidence import report_store

        with self._call() as context:
            found = report_store.summaries(context)
            pages = [str(report_store.folder_of(context, one.id) / "report.html") for one in found]
        return [views.extended(views.ReportSummary, one, report=page) for one, page in zip(found, pages, strict=True)]

    def report(self, reference: str) -> views.Report:
        """A verification's whole report, by its id or a prefix of that."""
        from patchlab.evidence import report_store

        with self._call() as context:
            return report_store.find(context, reference)

    def evidence_index(self) -> Path:
        """Write the HTML page that lists them."""
        from patchlab.evidence import report_store

        with self._call() as context:
            return report_store.update_index(context)

    # Unattended runs

    def run(self, prompt: str | None = None, **keywords: Unpack[RunKeywords]) -> views.RunResult:
        """Queue a task, to be planned, carried out, tested and reviewed by a process that outlives this one."""
        from patchlab.api.runs import queue_runs

        with one_call(self._context(Keywords(keywords))) as context:
            return queue_runs(context, prompt, keywords)

    def runs(self) -> list[views.Run]:
        """Oldest first."""
        from patchlab.api.runs import run_view

        found = []
        with self._call() as context:
            for lab in recovered_labs(context):
                try:
                    found += [run_view(lab, run)] if (run := runs.find(context, lab.id)) else []
                except PatchlabError as error:
                    context.warn("run_unreadable", f"Skipping run {lab.id}: {error.message}")
        return found

    def follow_runs(self, ids: Sequence[str]) -> Job[list[views.Run]]:
        """Wait for runs to end, and return them best first. Cancelling the job leaves them running."""
        from patchlab.api.runs import follow, run_view

        return Job(
            self._context(), lambda context: [run_view(StoredLab(context, one.id), one) for one in follow(context, ids)]
        )

    # The rest

    def check_tool(self, name: str, **keywords: Unpack[CheckKeywords]) -> "Job[ToolCheck]":
        """Try a tool's key, model and abilities in throwaway sandboxes. It spends tokens."""
        from patchlab.api.tool_check import check_job

        given = Keywords(keywords, CheckKeywords).including(tool=name)
        return check_job(self._context(given), given)

    @property
    def bench(self) -> "Bench":
        """Benchmarks: tasks from a repository's history, and tools graded on them."""
        from patchlab.api.bench import Bench

        return Bench(self._context)

    @property
    def setup(self) -> "Setup":
        """This machine and its projects: tools, trust, logins and images."""
        from patchlab.api.setup import Setup

        return Setup(self._context)

    def _context(self, given: Keywords | None = None) -> Context:
        given, process = given or Keywords({}), Context.of_process()
        given.refuse_together(["strict_trust"], ["allow_untrusted_manifests"])
        environment = {**(process.environment if self._environment is None else self._environment), **self._overrides}
        context = Context(environment, self._cwd or process.working_folder)
        # Some of the processes that Patchlab starts work in other folders.
        environment |= {
            name: str(context.path(environment[name])) for name in _FOLDER_VARIABLES if environment.get(name)
        }
        strict, allow = bool(given["strict_trust"]), bool(given["allow_untrusted_manifests"])
        trust = TrustPolicy(strict, allow, self._interactive, declined=self._declined)
        return replace(context, emit=self._on_event or context.emit, streams=self._streams, trust=trust)

    def _call(self) -> AbstractContextManager[Context]:
        return one_call(self._context())


def _parse_days(text: str) -> float:
    if not re.fullmatch(r"\d{1,6}(\.\d*)?", text):
        raise ValueError(f"'{text}' is not a number of days")
    return float(text)
