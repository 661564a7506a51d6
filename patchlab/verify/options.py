"""What a verification is asked to do, and what it keeps in order to be done again."""

from msgspec import Struct

from patchlab.evidence.report import RepositoryTrees
from patchlab.records.lab import Limits, Mount, Options

FORMAT = 2


class VerifyOptions(Struct, frozen=True):
    tests: tuple[str, ...] = ()  # If empty, they are detected.
    scope: tuple[str, ...] = ()
    code: tuple[str, ...] = ()  # Globs for files that only look like tests.
    reruns: int = 2
    timeout: float = 1800  # For each run of a command. 0 is none.
    patched_dependencies: bool = False
    verifier: str | None = None
    fallbacks: tuple[str, ...] = ()  # Tools that take over from the verifier, in order.
    task: str = ""
    accept: tuple[str, ...] = ()  # Ids or globs of the tests that are changed on purpose.
    exhaustive: bool = False  # Whether to do without the shortcuts.


class Branch(Struct, frozen=True, kw_only=True):
    """A branch or a pull request that is judged against a base."""

    name: str
    commit: str
    base_name: str
    base_ref: str
    base_commit: str  # It gives the settings.
    merge_base: str
    working_tree: bool  # Whether uncommitted changes count too.
    notes: tuple[str, ...] = ()


class Patch(Struct, frozen=True):
    """What is judged, as trees of the workspace."""

    title: str
    before: str
    after: str
    repositories: list[RepositoryTrees] = []
    lab: str | None = None
    unseen: list[str] = []  # Paths that it changes, and that no sandbox would hold.
    challenged: str | None = None  # `before`, with the verifier's tests.
    branch: Branch | None = None
    notes: list[str] = []


class Replay(Struct, frozen=True):
    """`replay.json`. Unlike the report it is not redacted, so it is never copied out."""

    terms: VerifyOptions
    patch: Patch
    sources: list[tuple[str, Mount]]
    options: Options
    limits: Limits
    installed_packages: list[str] = []
