"""The archive that is put into a container: the script, its settings, git objects and other files."""

import functools
import io
import posixpath
import shlex
import tarfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from patchlab.engine.containers import Account
from patchlab.records.lab import SandboxRecord
from patchlab.sandbox.archives import pieces
from patchlab.sandbox.not_work import AT_HOME, BUILD_OUTPUT, MARKED_FOLDERS, literal
from patchlab.sandbox.spares import CACHE, Delta
from patchlab.settings.configuration import ReturnLimits
from patchlab.workspace.git import lines
from patchlab.workspace.history.packing import History
from patchlab.workspace.paths import below
from patchlab.workspace.store import RAW_ATTRIBUTES, Store, format_config

STATE = "/patchlab"
RESULTS = "/patchlab-result"
SIGNAL_FILE = "activity"  # In RESULTS. Hooks add a line to it, and so does the script when the tool ends.

# What one start of a container is for: running the tool, waiting, describing the workspace, describing one
# that was copied in from a container which no longer works, installing dependencies, or filling a cached checkout.
Mode = Literal["launch", "idle", "collect", "rescue", "install", "fill"]

_SHARED_CONFIG = "[user]\nname = Patchlab\nemail = patchlab@localhost\n[core]\nrepositoryformatversion = 0\n"
_PUBLIC_CONFIG = f"logAllRefUpdates = true\n[include]\npath = {STATE}/git-settings\n"
_PRIVATE_CONFIG = (
    "protectNTFS = false\ncompression = 1\nbigFileThreshold = 32m\nfsync = none\n"
    "[pack]\nwindow = 0\n[checkout]\nworkers = 4\nthresholdForParallelism = 1000\n"
)


@functools.cache
def shell_file(name: str) -> str:
    return Path(__file__).with_name(name).read_text()


def script() -> str:
    return shell_file("leftovers.sh") + shell_file("sandbox.sh")


def stand_in_files(refusal: str = "") -> dict[str, str]:
    """The files that give a sandbox its `sudo`. With a refusal, that is its answer to every request."""
    return {f"{STATE}/sudo-refusal": refusal}


def entry_command(tool_command: Sequence[str]) -> list[str]:
    return ["sh", f"{STATE}/sandbox.sh", "main", *tool_command]


def script_command(*arguments: str) -> list[str]:
    """A command for a running sandbox. The script comes along, since the tool may have deleted its copy."""
    return ["sh", "-c", script(), "patchlab", *arguments]


def result_volume(container: str) -> str:
    return f"{container}-result"


def results_folder(sandbox: SandboxRecord) -> str:
    return RESULTS if sandbox.has_result_volume else STATE


def collecting_settings(sandbox: SandboxRecord, limits: ReturnLimits, known: str) -> dict[str, str]:
    """The script's variables for describing a workspace. `known` is a tree that need not be sent back."""

    def pruning(patterns: Sequence[str]) -> str:
        tests = [f"-path {shlex.quote(pattern)} -prune -o" for pattern in patterns]
        return " ".join([*tests, MARKED_FOLDERS]) if tests else ""

    external = [pattern for path in map(literal, sandbox.guests) for pattern in (path, f"{path}/*")]
    return {
        "home": sandbox.home,
        "workspace": sandbox.workspace,
        "results": results_folder(sandbox),
        "unsaved": pruning(sandbox.unsaved),
        "not_work": pruning([*AT_HOME, *sandbox.not_work] if sandbox.not_work else []),
        "personal": shlex.join(f"./{path}" for path in sandbox.personal),
        "not_guests": " ".join(f"! -path {shlex.quote(pattern)}" for pattern in external),
        "built": BUILD_OUTPUT,
        "artifacts": shlex.join(one.container_path for one in sandbox.artifacts if sandbox.has_result_volume),
        "known": known,
        "most_files": str(limits.files),
        "most_bytes": str(limits.bytes.value),
        "saved_bytes": str(limits.saved_bytes.value),
    }


def as_assignments(settings: Mapping[str, str]) -> str:
    return "".join(f"{name}={shlex.quote(value)}\n" for name, value in settings.items())


class Payload:
    def __init__(
        self, archive: tarfile.TarFile, store: Store, scratch: Path, sandbox: SandboxRecord, account: Account | None
    ) -> None:
        self._archive, self.account = archive, account
        self._folders = {sandbox.home, *(account.folders if account else ())}
        self._store = store
        self.sandbox = sandbox
        self.packs = scratch / "packs"  # Whatever is written here joins the sandbox's git objects.
        self.packs.mkdir()

    def write(self, path: str, content: bytes | str, mode: int = 0o644) -> None:
        """The file is older than anything that the tool writes, even in an archive that keeps only whole seconds."""
        data = content.encode(errors="surrogateescape") if isinstance(content, str) else content
        member = tarfile.TarInfo(path.lstrip("/"))
        member.size, member.mode, member.mtime = len(data), mode, int(self.sandbox.created) - 1
        self._archive.addfile(self._owned(member), io.BytesIO(data))

    def copy(self, source: Path, path: str) -> None:
        """A file or folder of the host's. A link that is named is followed; links inside a folder are not."""
        # A scratch file may have the inode of one that was added and deleted, and would be taken for a link to it.
        self._archive.inodes.clear()  # type: ignore[attr-defined]
        self._archive.add(source.resolve(), path.lstrip("/"), filter=self._sanitised)

    def set_mode(self, mode: Mode, limits: ReturnLimits, *, known: str, timeout: float = 0) -> None:
        """Add the script, with the mode and settings for the container's next start."""
        settings = collecting_settings(self.sandbox, limits, known) | {
            "timeout": f"{timeout:.3f}" if timeout else "0",
            "logins": shlex.join(self.sandbox.logins),
        }
        self.write(f"{STATE}/settings", as_assignments(settings))
        self.write(f"{STATE}/sandbox.sh", script())
        self.write(f"{STATE}/mode", mode)
        if mode in ("launch", "idle", "install"):
            self.write(f"{STATE}/environment.sh", shell_file("environment.sh"))
            self.write(f"{STATE}/sudo.sh", shell_file("sudo.sh"), 0o755)
            for name in ("sudo", "apt-get", "apt", "apt-cache", "apk"):
                self._link(f"/usr/local/bin/{name}", f"{STATE}/bin/{name}")
        if mode == "launch" and self.sandbox.services:
            self.write(f"{STATE}/waiting", "")

    def add_baseline(self, delta: Delta | None = None) -> None:
        """Add the tree to unpack, and the files of two git repositories: Patchlab's and the tool's."""
        if delta:
            self._store.pack(delta.new, self.packs)
            self.write(f"{STATE}/cached", delta.spare.tree)
            self.write(f"{STATE}/stale", "".join(f"{oid[:2]}/{oid[2:]}\n" for oid in delta.stale))
            self.write(f"{STATE}/repo/objects/info/alternates", f"{CACHE}/objects\n")
        else:
            self.add_objects(self._store.empty_tree, self.sandbox.baseline)
        for repository, config in (("repo", _PRIVATE_CONFIG), ("public", _PUBLIC_CONFIG)):
            self.write(f"{STATE}/{repository}/HEAD", "ref: refs/heads/main\n")
            self.write(f"{STATE}/{repository}/config", _SHARED_CONFIG + config + format_config(self._store.hashing))
            self.write(f"{STATE}/{repository}/info/attributes", RAW_ATTRIBUTES)
            self._folder(f"{STATE}/{repository}/refs/heads")
            self._folder(f"{STATE}/{repository}/objects/pack")
        self.write(f"{STATE}/public/objects/info/alternates", f"{STATE}/repo/objects\n")
        self.add_rules(self.sandbox.rules, "repo", "public")
        self.write(f"{STATE}/unpacking", self.sandbox.baseline)

    def add_history(self, history: History, packs: Path) -> None:
        """It goes in the tool's repository alone, which then needs nothing from the cached checkout's."""
        public, heads = f"{STATE}/public", dict.fromkeys(part.head for part in history.parts)
        for path in sorted(packs.iterdir(), reverse=True):
            self.copy(path, f"{public}/objects/pack/{path.name}")
        self.write(f"{public}/HEAD", f"ref: refs/heads/{history.branch}\n")
        if shallow := [commit for part in history.parts for commit in part.shallow]:
            self.write(f"{public}/shallow", lines(shallow))
        for name in ("packed-refs", "PATCHLAB_REFS"):
            self.write(f"{public}/{name}", lines(f"{target} {ref}" for ref, target in history.refs.items()))
        exact = [part.tree for part in history.parts] == [self.sandbox.baseline]
        self.write(f"{STATE}/{'head' if exact else 'parents'}", lines(heads))

    def add_rules(self, blob: str, *repositories: str) -> None:
        rules = self._store.git.run("cat-file", "blob", blob)
        for repository in repositories:
            self.write(f"{STATE}/{repository}/info/exclude", rules)

    def add_objects(self, held: str, tree: str) -> None:
        self._store.pack(self._store.new_objects(held, tree), self.packs)

    def _link(self, path: str, target: str) -> None:
        member = tarfile.TarInfo(path.lstrip("/"))
        member.type, member.linkname, member.mode = tarfile.SYMTYPE, target, 0o777
        self._archive.addfile(self._owned(member))

    def _folder(self, path: str) -> None:
        member = tarfile.TarInfo(path.lstrip("/"))
        member.type, member.mode = tarfile.DIRTYPE, 0o755
        self._archive.addfile(self._owned(member))

    def _sanitised(self, member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        if member.isdev():
            return None
        member.mode = member.mode & 0o777 | (0o700 if member.isdir() else 0o400)
        member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
        return self._owned(member)

    def _owned(self, member: tarfile.TarInfo) -> tarfile.TarInfo:
        """Give it to the user, and with it the new folders above it, which Podman would give to root."""
        if self.account:
            member.uid, member.gid = self.account.uid, self.account.gid
            parent = posixpath.dirname(path := f"/{member.name}")
            if below(path, STATE) or below(path, self.sandbox.home):
                if parent not in self._folders:
                    self._folder(parent)
            elif not path.startswith((STATE, "/etc/", "/usr/local/bin/")):
                self.account = None  # Only Podman knows which of the folders there are new.
            if not member.isfile():
                self._folders.add(path)
        return member


@contextmanager
def send_payload(store: Store, sandbox: SandboxRecord, account: Account | None = None) -> Iterator[Payload]:
    """Put everything that the block adds into the container, in one call.

    `account` is for a container that has never run. Without it Podman looks the user up, which takes it 0.1 s.
    """
    with store.scratch() as scratch, (scratch / "payload.tar").open("w+b") as file:
        with tarfile.open(fileobj=file, mode="w", copybufsize=2**20) as archive:  # type: ignore[call-overload]
            payload = Payload(archive, store, scratch, sandbox, account)
            yield payload
            for path in sorted(payload.packs.iterdir(), reverse=True):  # A pack before its index.
                payload.copy(path, f"{STATE}/repo/objects/pack/{path.name}")
                path.unlink()
            end = file.tell() + 2 * tarfile.BLOCKSIZE
        # Podman stops reading at the end mark, and now and then fails on the padding that would follow it.
        file.truncate(end)
        file.seek(0)
        store.context.engine.containers.put_archive(
            sandbox.container, "/", pieces(file), keep_owners=bool(payload.account)
        )
