"""What the API returns. Each has the fields of the command's JSON, and any further ones that NOT_IN_JSON names."""

from typing import Any, ClassVar, Literal, TypeVar

import msgspec
from msgspec import Struct, structs

from patchlab.errors import Loss
from patchlab.evidence.report import Report as Report
from patchlab.evidence.report import Summary
from patchlab.records.activity import Activity
from patchlab.records.fallbacks import Fallback
from patchlab.records.lab import Contact, Ending, Leftover, Limits, Options, Role
from patchlab.records.runs import Attempt, Failure, PlannerResult, State, StateChange

S = TypeVar("S", bound=Struct)
Status = Literal["running", "stopped", "missing"]
Work = Literal["none", "unextracted", "unapplied", "applied"]


def to_json(value: object) -> Any:
    """A result as the dicts and lists that `--json` prints."""
    if isinstance(value, list):
        return [to_json(one) for one in value]
    if isinstance(value, dict):
        return {name: to_json(one) for name, one in value.items()}
    if isinstance(value, Struct) and (omitted := getattr(value, "NOT_IN_JSON", None)) is not None:
        return {name: to_json(getattr(value, name)) for name in value.__struct_fields__ if name not in omitted}
    return msgspec.to_builtins(value)


class View(Struct, frozen=True, kw_only=True):
    NOT_IN_JSON: ClassVar[tuple[str, ...]] = ()


class Session(View, frozen=True):
    """The dicts go by repository root."""

    id: str  # The lab's.
    session: int
    exit_code: int | None
    ending: Ending | None  # None while the tool runs.
    branch: str
    commit_shas: dict[str, str | None]
    patches: dict[str, str | None]
    fallback_patches: dict[str, str]
    leftovers: list[Leftover]
    contacts: list[Contact]
    installed_packages: list[str]  # The system packages that the tool added.
    folder: str


class Verification(Report, kw_only=True):
    """The diffs and the tests' output are left empty. They are in the folder's report.json."""

    NOT_IN_JSON: ClassVar[tuple[str, ...]] = ("diff", "verifier_diff")
    report: str  # The HTML page.
    folder: str


class SessionResult(Session, frozen=True):
    NOT_IN_JSON = ("verification",)
    verification: Verification | None = None  # With `verify=True`.


class ExecResult(Session, frozen=True):
    """`exit_code` is the command's."""

    NOT_IN_JSON = ("committed", "newly_installed")
    committed: bool  # Whether a branch has gained a commit by it.
    newly_installed: bool = False  # Whether the lab has gained a system package.


class SessionDetails(Session, frozen=True):
    tool: str
    role: Role | None
    prompt: str | None
    started: str
    ended: str | None
    limits: Limits


class FileChange(View, frozen=True):
    """A rename is two of these: a deleted file with `renamed_to`, and an added one with `renamed_from`."""

    repository: str
    path: str
    workspace_path: str
    status: str  # added, modified or deleted
    lines: tuple[int, int] | None  # Added and removed, if counted and not binary. A rename's are on its added side.
    renamed_from: str | None = None  # The `path` of the other side.
    renamed_to: str | None = None


class Hunk(View, frozen=True):
    """A change that can be applied by itself: lines of a file (`text`), its `mode`, or else the whole file."""

    id: str
    repository: str
    path: str
    workspace_path: str
    kind: Literal["text", "mode", "added", "deleted", "renamed", "binary", "link", "submodule"]
    renamed_from: str | None
    old_mode: str | None  # As git writes it, such as 100644.
    new_mode: str | None
    text: str | None  # As in a patch, from the first @@. None if binary. Bytes that are not UTF-8 are surrogates.


class Refusal(View, frozen=True):
    NOT_IN_JSON = ("host", "private")
    target: str
    allow: str  # The command that allows it.
    host: str | None  # What `Lab.network` takes in order to allow it. None for a port of this machine.
    private: bool  # Whether that goes in `allow_private_host`.


class Remedies(View, frozen=True):
    """The commands that would let the first few refused requests through."""

    allow_hosts: str | None
    open_ports: str | None


class PackageOffer(View, frozen=True):
    """System packages that the tool installed, and that the project's settings do not name."""

    packages: list[str]
    file: str
    line: str  # What to put under `requirements` in that file.
    can_add: bool  # False for a pull request, whose settings are not the working tree's, and for a faulty file.


class SessionSummary(View, frozen=True):
    """What a person wants to know when a session ends."""

    session: SessionDetails
    lab: "LabSummary"
    timeout: float
    tool_started: bool  # False for a sandbox that was left idle.
    changes: list[FileChange]
    unmoved_branches: list[str]  # The roots in which the branch could not be moved to the session's commit.
    workspace_is_empty: bool
    hazards: list[str]  # Changed files that the host or its CI may run.
    leftovers: list[Leftover]  # Without caches and shell histories.
    saved_folder: str | None
    refused: list[Contact]
    remedies: Remedies
    installed_packages: list[str]  # Since its sandbox began.
    package_offer: PackageOffer | None


class _LabBasics(View, frozen=True):
    id: str
    name: str | None
    status: Status
    work: Work
    run: str | None  # Its state, if the lab is an unattended run.
    tool: str
    branch: str
    created: str
    updated: str
    roots: list[str]


class ChangeSize(View, frozen=True):
    """A renamed file counts as two, as in `diff`."""

    files: int
    added: int  # Lines.
    removed: int


class LabSummary(_LabBasics, frozen=True):
    NOT_IN_JSON = ("remedies", "in_queue", "has_unapplied_work", "is_here")
    activity: Activity | None  # None if no tool is running, or it does not say.
    exit_code: int | None  # Its tool's, if that has ended.
    task: str | None  # Its first prompt or message.
    base_branch: str | None  # In its first repository.
    change: ChangeSize | None  # Of its unapplied work, up to the last checkpoint. None if that cannot be counted.
    is_here: bool  # Whether the working folder is in one of its repositories.
    refused: list[Refusal]  # What its running tool has been refused, and the user could allow.
    remedies: Remedies
    in_queue: bool  # Whether it is a run that has not ended.
    has_unapplied_work: bool

    @property
    def state(self) -> str:
        """A run's state says more than its sandbox's, unless the user has since resumed it."""
        return self.run if self.run and (self.in_queue or self.status != "running") else self.status

    @property
    def progress(self) -> str:
        """Its state, with the activity in place of `running` where that is known."""
        return self.activity if self.activity and self.state == "running" else self.state


class SendResult(View, frozen=True):
    id: str
    session: int
    resumed: bool  # Whether the tool had ended, and was started again with the message as its prompt.


class LabOverview(View, frozen=True):
    lab: LabSummary
    task: str
    verdict: str | None  # On its work as it stands.
    seconds: float | None  # How long it has taken, if it is a run.


class SourceMount(View, frozen=True):
    source: str
    mount: str


class RepositoryDetails(View, frozen=True):
    root: str
    parent: str | None
    mounts: list[SourceMount]
    base_branch: str | None
    commit: str
    branch_state: str  # current, differs, deleted or repository_missing
    unapplied_sessions: list[int]
    conflicts: list[str]


class LabDetails(_LabBasics, frozen=True):
    NOT_IN_JSON = ("task",)
    task: str | None
    folder: str
    container: str | None
    image: str | None
    options: Options
    repositories: list[RepositoryDetails]
    sessions: list[SessionDetails]


class Network(View, frozen=True):
    NOT_IN_JSON = ("remedies", "opened", "allowable")
    id: str
    network: str
    gateway: str | None  # running, stopped or down
    allowed: list[Contact]
    refused: list[Contact]
    remedies: Remedies
    opened: list[str]  # The hosts that this call has allowed.
    allowable: list[Refusal]  # Those of the refused that are still not allowed, and could be.


class SyncResult(View, frozen=True):
    id: str
    changed: list[str]
    conflicts: dict[str, list[str]]


class ForkResult(View, frozen=True):
    id: str
    branch: str
    forked_from: str


class AppliedRepository(View, frozen=True):
    NOT_IN_JSON = ("statuses", "renames", "commit_count", "branch", "parent", "refused")
    outcome: Literal["committed", "working_tree", "nothing", "conflict"]
    reason: str | None
    commits: list[str]
    files: list[str]
    conflicts: list[str]
    statuses: list[str]  # One for each of the files.
    renames: dict[str, str]  # The old path for each new one. Both are among the files.
    commit_count: int  # In a dry run too.
    branch: str
    parent: str | None  # The repository that it is a submodule of.
    refused: bool  # Whether it has a conflict for which no markers were written.


class ApplyResult(View, frozen=True):
    NOT_IN_JSON = ("can_undo",)
    id: str
    dry_run: bool
    undone: bool
    repositories: dict[str, AppliedRepository]
    can_undo: bool

    @property
    def has_conflicts(self) -> bool:
        return any(one.outcome == "conflict" for one in self.repositories.values())


class PatchedRepository(View, frozen=True):
    outcome: Literal["working_tree", "nothing"]
    files: list[str]
    commits: list[str] = []
    conflicts: list[str] = []


class PatchFileResult(View, frozen=True):
    dry_run: bool
    repositories: dict[str, PatchedRepository]


class DestroyResult(View, frozen=True):
    id: str
    destroyed: bool
    kept: list[str]  # The repositories whose branch and work remain.


class GcItem(View, frozen=True):
    kind: str  # lab, container, branch, image, volume or cache
    name: str
    removed: bool  # In a dry run: whether it would be.


class GcResult(View, frozen=True):
    NOT_IN_JSON = ("losses",)
    dry_run: bool
    items: list[GcItem]
    losses: list[Loss]  # Why items were kept, where `answers` had no answer.


class ReportSummary(Summary, kw_only=True):
    report: str  # The HTML page.


class Round(Attempt):
    report: str | None = None


class Run(View, frozen=True):
    NOT_IN_JSON: ClassVar[tuple[str, ...]] = ("name", "roots", "seconds", "is_over", "has_unapplied_work")
    id: str
    state: State
    attempts: int
    task: str
    tools: dict[Role, str]  # Those that were chosen. `fallbacks` has any that took over.
    verdict: str | None
    failure: Failure | None
    fallbacks: list[Fallback]
    plan: PlannerResult | None
    history: list[StateChange]
    rounds: list[Round]
    name: str | None
    roots: list[str]
    seconds: float  # Without its time in the queue.
    is_over: bool
    has_unapplied_work: bool

    def played_by(self, role: Role, attempt: int = 0) -> str:
        """The tool that had the role at the end of an attempt."""
        later = [one.tool for one in self.fallbacks if one.role == role and (one.attempt or 0) <= attempt]
        return later[-1] if later else self.tools[role]


class RunResult(Run, frozen=True):
    race: list[Run]  # All the runs that were given this task together, if there are several.


def extended(kind: type[S], struct: Struct, **more: object) -> S:
    """The fields of a struct, and more, as another kind."""
    return kind(**structs.asdict(struct) | more)
