"""One lab, for callers. Each method imports what it needs, so that a command pays only for its own."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Unpack

from patchlab.api import lab_views, views
from patchlab.api.jobs import Job, one_call
from patchlab.api.keywords import Keywords, Paths, PathText, SessionKeywords, Texts, TrustKeywords, VerifyKeywords
from patchlab.api.refusals import refusal_views, remedies
from patchlab.api.system_packages import add_to_project
from patchlab.context import Context
from patchlab.errors import Loss, PatchlabError, UsageError
from patchlab.labs.lab import Lab as StoredLab
from patchlab.labs.status import statuses
from patchlab.records import runs
from patchlab.settings.hosts import parse_host_pattern, parse_private_pattern

if TYPE_CHECKING:
    from patchlab.api.client import Patchlab
    from patchlab.api.comments import Comments
    from patchlab.api.publishing import PublishResult
    from patchlab.api.review import Review
    from patchlab.api.revisions import CheckpointResult, Revision, RewindResult
    from patchlab.labs.review import TreeRange


class Lab:
    """It holds only the id, so every call sees the lab as it is then, and it may be shared among threads."""

    def __init__(self, client: "Patchlab", lab_id: str) -> None:
        self._client, self.id = client, lab_id

    def __repr__(self) -> str:
        return f"Lab({self.id!r})"

    # Running things in it

    def resume(
        self, *, source: Paths = (), onto: str | None = None, **keywords: Unpack[SessionKeywords]
    ) -> Job[views.SessionResult]:
        """Start a fresh sandbox from the lab's work. Each keyword is inherited unless it is given."""
        from patchlab.api.sessions import resume_job

        given = Keywords(keywords, SessionKeywords).including(source=source, onto=onto)
        return resume_job(self._client._context(given), given, self.id)

    def attach(self) -> Job[views.Session]:
        """Follow its running tool until that ends. Cancelling the job leaves the tool running."""
        from patchlab.labs.session import attach

        def run(context: Context) -> views.Session:
            attach(lab := StoredLab(context, self.id))
            return lab_views.session_view(lab)

        return Job(self._client._context(), run)

    def send(
        self, text: str, *, conversation: bool = False, **keywords: Unpack[TrustKeywords]
    ) -> Job[views.SendResult]:
        """Give its tool the next message, and leave it working. One that has ended is resumed, detached.

        With `conversation` it is resumed as `create` would start it with that keyword.
        """
        from patchlab.api.activity import send_job

        context = self._client._context(Keywords(keywords, TrustKeywords))
        return send_job(context, self.id, text, conversation=conversation)

    def exec(self, command: Sequence[str], *, root: bool = False) -> Job[views.ExecResult]:
        """Run a program, with its arguments, in the workspace. The tool need not be running."""
        from patchlab.labs.execute import execute

        if isinstance(command, str) or not command:
            raise UsageError("A command is a list of words.", 'Write such as ["sh", "-c", "make test"].')

        def run(context: Context) -> views.ExecResult:
            lab = StoredLab(context, self.id)
            tips, packages = [one.tip for one in lab.repositories], lab.installed_packages
            exit_code = execute(lab, command, root=root)
            committed = tips != [one.tip for one in lab.repositories]
            return views.extended(
                views.ExecResult,
                lab_views.session_view(lab),
                exit_code=exit_code,
                committed=committed,
                newly_installed=packages != lab.installed_packages,
            )

        return Job(self._client._context(), run)

    def stop(self) -> views.Session:
        """End its tool, and record the work."""
        from patchlab.labs.extract import stop_and_extract

        with self._open() as lab:
            runs.require_finished(lab.context, self.id)
            with lab.editing():
                stop_and_extract(lab)
            return lab_views.session_view(lab)

    def extract(self) -> views.Session:
        """Record the sandbox's present work on the branches. The tool runs on."""
        from patchlab.labs.extract import extract

        with self._open() as lab, lab.editing():
            extract(lab)
            return lab_views.session_view(lab)

    def sync(self, *, onto: str | None = None) -> views.SyncResult:
        """Merge the branch that the lab belongs to into its running sandbox."""
        from patchlab.labs.resume import sync

        with self._open() as lab:
            return views.SyncResult(self.id, *sync(lab, onto))

    def fork(self, *, name: str | None = None, at: int | None = None) -> views.ForkResult:
        """A new lab with its work, or with its work up to the revision `at`."""
        from patchlab.api.requests import parse_lab_name
        from patchlab.labs.create import fork

        with self._open() as lab:
            chosen = Keywords({"name": name}).one("name", parse_lab_name)
            if at is None:
                forked = fork(lab, chosen)
            else:
                from patchlab.labs.revisions import fork_at

                forked = fork_at(lab, chosen, at)
            return views.ForkResult(forked.id, forked.branch, self.id)

    def history(self) -> "list[Revision]":
        """Its revisions."""
        from patchlab.api.revisions import history_of

        with self._open() as lab:
            return history_of(lab)

    def checkpoint(self, *, message: str | None = None) -> "CheckpointResult":
        """Record its present work as a revision."""
        from patchlab.api.revisions import checkpoint_lab

        with self._open() as lab:
            return checkpoint_lab(lab, message)

    def rewind(self, revision: int) -> "RewindResult":
        """Take its work back to a revision."""
        from patchlab.api.revisions import rewind_lab

        with self._open() as lab:
            return rewind_lab(lab, revision)

    def network(
        self, *, allow_host: Texts = (), allow_private_host: Texts = (), remember: bool = False
    ) -> views.Network:
        """What it has asked its gateway for. Hosts that are allowed here can be reached at once."""
        from patchlab.labs.network import allow, contacts_of, gateway_state
        from patchlab.planning.allowances import remember_hosts

        given = Keywords({"allow_host": allow_host, "allow_private_host": allow_private_host})
        hosts, private = (
            given.many("allow_host", parse_host_pattern),
            given.many("allow_private_host", parse_private_pattern),
        )
        if remember and not (hosts or private):
            raise UsageError("There is nothing to --remember.", "Pass it with --allow.")
        with self._open() as lab:
            opened = allow(lab, hosts, private) if hosts or private else []
            if remember:
                remember_hosts(lab.context, hosts, private, Path(lab.top_level[0].root))
            contacts = contacts_of(lab)
            allowed, refused = (
                [one for one in contacts if (one.verdict == "allowed") is side] for side in (True, False)
            )
            gateway, allowable = gateway_state(lab), refusal_views(lab, refused)
            return views.Network(
                self.id, lab.options.network, gateway, allowed, refused, remedies(lab, contacts), opened, allowable
            )

    # Looking at it

    def inspect(self, *, fetch: bool = True) -> views.LabDetails:
        """`fetch=False` does not look into a running sandbox, so `work` may be out of date."""
        from patchlab.labs.recovery import recover
        from patchlab.labs.review import fetch_current

        with self._open() as lab:
            if lab.sandbox and lab.sandbox.live:  # A detached tool may have ended since the lab was looked up.
                recover([lab])
            status = statuses(lab.context, [lab])[self.id]
            if fetch and status == "running":
                with suppress(PatchlabError):
                    fetch_current(lab)
            return lab_views.lab_details(lab, status)

    def summary(self) -> views.SessionSummary:
        """Of its latest session."""
        with self._open() as lab:
            return lab_views.session_summary(lab)

    def add_packages_to_project(self) -> bool:
        """Take up the summary's `package_offer`. Returns whether the project's files are trusted afterwards."""
        with self._open() as lab:
            return add_to_project(lab)

    def diff(
        self, *, session: int | None = None, revision: int | None = None, path: Texts = (), stat: bool = False
    ) -> list[views.FileChange]:
        """The files of its unapplied work, or of one session's. `stat` counts their lines."""
        with self._reviewing() as lab:
            changes = lab_views.changed_files(lab, _ranges(lab, session, revision, path), count_lines=stat)
            return sorted(changes, key=lambda one: one.workspace_path)

    def hunks(
        self,
        *,
        repository: PathText | None = None,
        session: int | None = None,
        revision: int | None = None,
        path: Texts = (),
    ) -> list[views.Hunk]:
        """Its unapplied work, in parts. Give `apply` the ids of some as `hunks`, with the same keywords."""
        given = Keywords(dict(locals()))
        from patchlab.api.applying import hunks_of

        with self._reviewing() as lab:
            return hunks_of(lab, given)

    def review(self, *, revision: int | None = None, since: int | None = None) -> "Review":
        """Its unapplied work up to a revision, or only what has changed `since` another.

        With no revision it is the present work, which gets a checkpoint if no revision has it yet.
        """
        from patchlab.api.review import review_of

        with self._open() as lab:
            return review_of(self, lab, revision, since)

    @property
    def comments(self) -> "Comments":
        """The comments on lines of its work that have not been sent to its tool yet."""
        from patchlab.api.comments import Comments

        return Comments(self)

    def patch(
        self,
        *,
        session: int | None = None,
        revision: int | None = None,
        path: Texts = (),
        repository: PathText | None = None,
    ) -> bytes:
        """Its unapplied work, or one session's, as a patch that `git apply` takes."""
        self.write_patch(file := io.BytesIO(), session=session, revision=revision, path=path, repository=repository)
        return file.getvalue()

    def write_patch(
        self,
        file: IO[bytes],
        *,
        session: int | None = None,
        revision: int | None = None,
        path: Texts = (),
        repository: PathText | None = None,
    ) -> None:
        """The same, for a patch that may be too large to hold in memory."""
        from patchlab.labs.review import find_repository, write_patches

        with self._reviewing() as lab:
            chosen = find_repository(lab, Path(repository)) if repository else None
            if write_patches(lab, _ranges(lab, session, revision, path), chosen, file) > 1:
                lab.context.warn(
                    "several_patches",
                    "This holds several repositories' patches, so `git apply` refuses it. "
                    "--repository chooses one; `patchlab apply TARGET FILE` takes only the target's part.",
                )

    def logs(self, *, session: int | None = None, follow: bool = False) -> Iterator[bytes]:
        """What its tool has printed, in pieces. With `follow`, until the tool exits."""
        from patchlab.labs.review import find_session
        from patchlab.labs.session import logs

        with self._open() as lab:
            if session is not None:
                find_session(lab, session)
            elif state := runs.state_of(lab.context, self.id):
                stages = ", ".join(f"{one.number} {one.role or one.tool}" for one in lab.sessions) or "none yet"
                lab.context.info("run_sessions", f"Run {self.id}: {state}. Its sessions, for --session: {stages}.")
            yield from logs(lab, session, follow=follow)

    # Its work

    def verify(self, **keywords: Unpack[VerifyKeywords]) -> Job[views.Verification]:
        """Run the same tests without and with its unapplied work, in fresh sandboxes."""
        from patchlab.api.verification import lab_job

        given = Keywords(keywords, VerifyKeywords)
        return lab_job(self._client._context(given), given, self.id)

    def apply(
        self,
        *,
        repository: PathText | None = None,
        all: bool = False,
        session: int | None = None,
        revision: int | None = None,
        path: Texts = (),
        hunks: Texts | None = None,
        squash: bool = False,
        message: str | None = None,
        branch: str | None = None,
        no_commit: bool = False,
        conflicts: bool = False,
        keep_markers: bool = False,
        require_verified: bool = False,
        dry_run: bool = False,
    ) -> views.ApplyResult:
        """Add its unapplied work to your repository. On a conflict nothing changes, and `has_conflicts` is true.

        With `hunks` it applies exactly those, as one commit, or fails if one of them has changed.
        """
        given = Keywords(dict(locals()))
        from patchlab.api.applying import apply_lab

        with self._open() as lab:
            result = apply_lab(lab, given)
            _warn_if_run_failed(lab)
            return result

    def undo(self, *, repository: PathText | None = None, dry_run: bool = False) -> views.ApplyResult:
        """Take back its latest apply."""
        from patchlab.api.applying import undo_lab

        with self._open() as lab:
            return undo_lab(lab, Keywords({"repository": repository, "dry_run": dry_run}))

    def publish(
        self,
        *,
        branch: str | None = None,
        remote: str | None = None,
        draft: bool = False,
        pr: bool = True,
        dry_run: bool = False,
        expected: str | None = None,
    ) -> "PublishResult":
        """Push its work to a branch of a remote, and open a pull request."""
        from patchlab.api.publishing import publish_lab

        with self._open() as lab:
            return publish_lab(
                lab, branch=branch, remote=remote, draft=draft, pr=pr, dry_run=dry_run, expected=expected
            )

    def destroy(self, *, force: bool = False, answers: Mapping[Loss, bool] = {}) -> views.DestroyResult:
        """Remove it, with its containers and branches. Raises WorkWouldBeLost for losses that `answers` leaves open.

        Where the answer to a repository's loss is False, its branch stays, and so does the lab.
        """
        from patchlab.labs.cleanup.destroy import accepts, destroy

        with self._open() as lab:
            if self.id in runs.tickets(lab.context):
                if not force and not accepts(answers, Loss("running", self.id, "Its work is not finished.")):
                    runs.require_finished(lab.context, self.id)
                self.cancel()
            kept = destroy(lab, None if force else answers)
            return views.DestroyResult(self.id, kept is None, kept or [])

    # If it is an unattended run

    def run_result(self) -> views.RunResult:
        """Its plan, attempts, evidence and reviews so far, and its race."""
        from patchlab.api.runs import race_of, race_view

        with self._open() as lab:
            return race_view(lab.context, race_of(lab.context, self.id), self.id)

    def run_log(self) -> list[str]:
        with self._open() as lab:
            run = runs.load(lab.context, self.id)
            return runs.log_file(lab.context, run.id).read_text(errors="replace").splitlines()

    def cancel(self) -> views.Run:
        """End the run, whether it is queued or under way. Its work so far is kept."""
        from patchlab.api.runs import run_view
        from patchlab.pipeline.ending import cancel

        with self._open() as lab:
            return run_view(lab, cancel(lab.context, self.id))

    @contextmanager
    def _open(self) -> Iterator[StoredLab]:
        with one_call(self._client._context()) as context:
            yield StoredLab(context, self.id)

    @contextmanager
    def _reviewing(self) -> Iterator[StoredLab]:
        from patchlab.labs.review import fetch_current

        with self._open() as lab:
            fetch_current(lab)
            _warn_if_run_failed(lab)
            yield lab


def _ranges(lab: StoredLab, session: int | None, revision: int | None, path: Texts) -> "list[TreeRange]":
    from patchlab.labs.review import work_ranges

    given = Keywords({"session": session, "revision": revision, "path": path})
    given.refuse_together(["session"], ["revision"])
    return work_ranges(lab, session, revision=revision, paths=given.many("path", str))


def _warn_if_run_failed(lab: StoredLab) -> None:
    if (state := runs.state_of(lab.context, lab.id)) not in (None, "succeeded"):
        message = f"This is the work of a run that has not succeeded ({state}). See `patchlab runs {lab.id}`."
        lab.context.warn("run_not_succeeded", message)
