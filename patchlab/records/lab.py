"""The record of a lab. `documents/stored-formats.md` describes it; a change here is a change of format."""

import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from msgspec import Struct, field

FORMAT = 2
HISTORY_DEPTH = 200

Network = Literal["open", "allowlist", "none"]
Role = Literal["planner", "executor", "reviewer"]
Ending = Literal["exited", "stopped", "timeout", "out_of_memory", "killed", "missing", "extracted"]
# Where the only copy of some work lies. sandbox: in the container alone. archive: also in the archives that the next
# sandbox gets. saved: in the session's folder, from where it is not put back.
OnlyCopy = Literal["sandbox", "archive", "saved"]
# What the user can give a lab, and a model cannot.
Right = Literal[
    "secrets",
    "files",
    "variables",
    "network",
    "ports",
    "mounts",
    "socket",
    "image",
    "tool_arguments",
    "untrusted",
    "keys",
    "tokens",
    "unknown",
]


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def timestamp(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


class Limits(Struct, frozen=True):
    """Bytes, cores, processes and disk weight. 0 is unlimited and None is not given."""

    memory: int | None = None
    cpus: float | None = None
    pids: int | None = None
    blkio_weight: int | None = None


class Copy(Struct, frozen=True):
    host: str
    destination: str


class Port(Struct, frozen=True):
    address: str
    host: int
    container: int


class Options(Struct, frozen=True):
    """The flags that a resumed lab inherits."""

    tool: str = ""
    tool_arguments: tuple[str, ...] = ()
    image: str | None = None
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    scope: tuple[str, ...] = ()  # The paths that the tool is to change, as globs. None at all means any.
    include_secrets: bool = False
    allowed_secrets: tuple[str, ...] = ()  # Paths in the workspace.
    history: int = HISTORY_DEPTH
    copies: tuple[Copy, ...] = ()
    timeout: float = 0
    network: Network = "allowlist"
    allowed_hosts: tuple[str, ...] = ()
    private_hosts: tuple[str, ...] = ()
    host_ports: tuple[int, ...] = ()
    ports: tuple[Port, ...] = ()
    install: bool = True
    user_setup: bool = False  # A new lab has it, unless the user says otherwise.
    socket: bool | None = None  # None leaves it to .patchlab.json.
    variables: tuple[str, ...] = ()  # The names given to -e. Their values are never stored.
    project: str | None = None  # The folder of the .patchlab.json that named the sources.
    pull_request: int | None = None  # The one that it started from. Its code is a stranger's.
    extra_rights: tuple[Right, ...] = ("unknown",)  # All that any of its sessions has had.

    @property
    def lets_secrets_in(self) -> bool:
        return self.include_secrets or bool(self.allowed_secrets)


class Mount(Struct, frozen=True):
    """The repository's folder `prefix` appears as the workspace's folder `at`. "" is the root of either."""

    prefix: str
    at: str


class Repository(Struct, kw_only=True):
    """One host repository's share of a lab. The lab's work in it is the change from `base` to `result`."""

    root: str
    parent: str | None  # The root of the repository that this one is a submodule of.
    mounts: list[Mount]
    base: str
    result: str
    raw: str  # The mounted part of `result` as working-tree bytes, before git's conversions.
    hidden: str  # A blob listing the host's paths that the sandbox may not change.
    tip: str
    published: str | None = None  # The last tip that reached the branch.
    unapplied: list[int] = []  # Numbers of sessions.
    exported: str | None = None  # The `result` that `apply --branch` last put on a branch.
    exported_as: str | None = None  # The commit that it became.
    conflicts: list[str] = []  # The files in which a merge left markers.
    branch: str | None = None  # The ref that the lab belongs to. None if HEAD was detached, or it is not known.
    # The host's files as the lab last saw them, and the same as a branch may hold them. None in format 1.
    seen: str | None = None
    publishable: str | None = None
    private: str | None = None  # A blob listing the untracked files and hidden edits that its sandboxes have seen.
    head: str | None = None  # The host's commit when the lab last saw it.


class Step(Struct, frozen=True):
    """One commit on a lab's branch: a repository's share of a commit of the tool's, or the uncommitted work."""

    before: str
    after: str
    raw: str
    commit: str
    origin: str | None = None  # The commit in the sandbox, which is a key of the session's `subjects`.
    message: str | None = None  # None for uncommitted work.
    author: tuple[str, str] | None = None  # A name and an address, if the tool gave the commit somebody else's.
    claims: tuple[str, ...] = ()  # Its paths whose changes an earlier step has recorded as uncommitted work.


class Contribution(Struct, frozen=True):
    """What one session did to one repository."""

    before: str
    after: str
    raw: str
    commit: str
    patch: str  # Relative to the lab's folder.
    steps: tuple[Step, ...] = ()  # Empty if the tool made no commit there.

    @property
    def all_steps(self) -> tuple[Step, ...]:
        return self.steps or (Step(self.before, self.after, self.raw, self.commit),)


class HostMerge(Struct, frozen=True):
    """A resume or a sync has merged a host's change from the tree `old` to the tree `new`."""

    root: str
    old: str
    new: str
    is_early: bool = False  # Whether it came before the work of the session that lists it was recorded.


class Leftover(Struct, frozen=True):
    """A path, or something in the tool's git, that did not reach a branch. Paths in the home start with ~/."""

    path: str
    reason: str
    saved: bool  # Whether all of it is in the session's `saved` folder.
    only_copy: OnlyCopy | None = None  # None for caches, build output, and what a later session holds.

    @property
    def is_restorable(self) -> bool:
        return self.only_copy in ("sandbox", "archive")


class KeptArchives(Struct, frozen=True):
    """What is needed to put a session's `kept` folder into the next sandbox. The first three are the old sandbox's."""

    baseline: str
    created: float
    guests: list[str]
    refused: dict[str, tuple[str | None, str, str]]  # By path: the blob that a file replaced, its mode and its blob.


class Contact(Struct, frozen=True):
    """How often a sandbox asked its gateway for a `host:port`, with one outcome."""

    target: str
    verdict: str
    count: int


class Session(Struct, kw_only=True):
    number: int
    tool: str
    limits: Limits
    prompt: str | None = None
    role: Role | None = None  # In a run.
    started: str = field(default_factory=now)
    ended: str | None = None
    exit_code: int | None = None
    ending: Ending | None = None
    subjects: dict[str, str] = {}  # The tool's own commits, oldest first: id to subject.
    contributions: dict[str, Contribution] = {}  # By repository root.
    fallback_patches: dict[str, str] = {}  # Repository root to a file relative to the lab's folder.
    leftovers: list[Leftover] = []
    kept: KeptArchives | None = None  # Only the latest session to be recorded has one.
    contacts: list[Contact] = []
    began_with: dict[str, tuple[str, str]] = {}  # Each repository's `result` and `raw`, if it began a sandbox.
    merges: list[HostMerge] = []  # Those made while it was the latest session.
    installed_packages: list[str] = []  # The system packages that the tool added.
    rewound_to: int | None = None  # The revision, if its work is a rewind.

    @property
    def is_recorded(self) -> bool:
        """Whether further changes would belong to the next session."""
        return bool(self.contributions or self.ended)

    @property
    def is_read_only(self) -> bool:
        """A planner's or reviewer's edits are thrown away, and no later session continues its conversation."""
        return self.role in ("planner", "reviewer")


class Artifact(Struct, frozen=True):
    name: str
    container_path: str
    archive_subpath: str
    without: tuple[str, ...] = ()  # Container paths of credentials, which are never saved.
    keys: tuple[str, ...] = ()  # If any, it is a JSON file of which only these are saved.


class PendingSync(Struct, frozen=True):
    """The state that a lab takes on once its running sandbox is seen to hold `token`."""

    token: str
    tree: str
    rules: str
    repositories: list[Repository]
    rewound_to: int | None = None  # For a rewind. Its changes are then recorded as work, and `repositories` is empty.


class GatewayRecord(Struct):
    containers: list[str]  # The gateway's, and then the one that publishes ports, if any.
    session: int  # The one that its contacts are recorded in.
    denied: list[str] = []
    added: list[str] = []  # The hosts that have been allowed since it was made.
    added_private: list[str] = []


class Signals(Struct, frozen=True):
    """An interactive tool reports its activity."""

    titles: dict[str, str] = {}  # By activity, a pattern for the terminal's title. The first that matches counts.
    has_hooks: bool = False


class SendKeys(Struct, frozen=True):
    submit: str = "\r"
    dismiss: str = ""


class SandboxRecord(Struct, kw_only=True):
    container: str
    image: str
    home: str
    # attached: a command is following it. detached: left running on purpose.
    # closed: stopped, and its work fetched. stranded: stopped, and fetching its work failed.
    state: Literal["attached", "detached", "closed", "stranded"]
    launched: bool  # Whether its main process is the tool, rather than an idle wait.
    terminal: bool
    baseline: str  # The workspace tree that was unpacked, or last synced.
    fetched: str  # The workspace tree that the lab's store last received.
    recorded: str  # The workspace tree that the branches last received.
    rules: str  # A blob with the frozen ignore rules.
    ignored: list[str] = []  # The rules beyond the hosts' own, such as the manifest's `litter`.
    guests: list[str] = []  # The workspace paths of copies and volume mounts.
    unsaved: list[str] = []  # Patterns for `find -path`: ignored files that are not worth saving.
    not_work: list[str] = []  # The same for the tool's own state in the home. Empty: the home is not searched.
    personal: list[str] = []  # Paths in the home that are searched despite `not_work`.
    created: float = field(default_factory=time.time)
    has_result_volume: bool = False  # Whether it describes its work in a volume, which outlasts it.
    artifacts: list[Artifact] = []
    logins: list[str] = []  # The files that it shares with the tool's other sandboxes.
    services: list[str] = []  # The ends of their containers' names, in the order of starting.
    gateway: GatewayRecord | None = None
    socket: str | None = None  # The folder of its Podman socket.
    spare: str | None = None  # The spare checkout that is its workspace.
    checkout: str | None = None  # In format 1, the cached checkout that its workspace lies over.
    run: str = ""  # Podman's start time of the run that was closed, to notice a start by hand.
    layer: str | None = None  # The closed container's writable layer. It exists as long as the container does.
    sync: PendingSync | None = None
    signals: Signals | None = None
    send_keys: SendKeys = SendKeys()

    @property
    def workspace(self) -> str:
        return f"{self.home}/workspace"

    @property
    def containers(self) -> list[str]:
        services = [f"{self.container}-{name}" for name in self.services]
        return [self.container, *services, *(self.gateway.containers if self.gateway else ())]

    @property
    def has_unrecorded_work(self) -> bool:
        return self.fetched != self.recorded

    @property
    def live(self) -> bool:
        """Whether it was running when Patchlab last knew of it."""
        return self.state in ("attached", "detached")


class RepositoryState(Struct, frozen=True):
    """A host repository, and the lab's view of it, on one side of an apply."""

    head: str | None
    files: str  # A tree with the working-tree bytes of the files that the apply touches.
    base: str
    unapplied: list[int]
    branch: str | None = None  # The ref that the lab belongs to.


class Transition(Struct, frozen=True):
    root: str
    ref: str  # What HEAD names: a branch, or HEAD itself when detached.
    before: RepositoryState
    after: RepositoryState


class Publication(Struct, frozen=True):
    """What `publish` last pushed from one repository."""

    remote: str
    branch: str
    commit: str  # The lab's own last commit there, without other people's changes.
    url: str | None = None  # Of its pull or merge request.


class LabRecord(Struct, kw_only=True):
    id: str
    name: str | None
    branch: str
    options: Options
    created: str = field(default_factory=now)
    updated: str = field(default_factory=now)
    ready: bool = False  # False until its creation is complete; a lab left that way holds no work.
    repositories: list[Repository] = []
    sessions: list[Session] = []
    sandbox: SandboxRecord | None = None
    applying: list[Transition] = []  # The journal of an apply under way.
    applied: list[list[Transition]] = []  # The applies that `--undo` can take back, oldest first.
    publications: dict[str, Publication] = {}  # By repository root.
    task: str | None = None  # The first message that `send` typed into its tool, unless a prompt came before.
    issue: str | None = None  # The address of the issue that its first prompt came from.

    @property
    def top_level(self) -> list[Repository]:
        """The repositories that are not submodules of others."""
        return [one for one in self.repositories if one.parent is None]

    @property
    def has_unfinished_change(self) -> bool:
        unmoved = any(one.published != one.tip for one in self.repositories)
        return not self.ready or unmoved or bool(self.applying)


def lab_folder(state: Path, lab_id: str) -> Path:
    return state / "labs" / lab_id
