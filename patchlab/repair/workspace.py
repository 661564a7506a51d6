"""The project's files, and putting them back after its tests have run."""

import io
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import pathspec

from patchlab.errors import PatchlabError, UsageError
from patchlab.evidence.globs import RUNNER_FILES, TESTS

FILE_BYTES = 2**20
OWN_FOLDER = ".patchlab/repair"

_RAW = "* -text -filter -ident -working-tree-encoding\n"


def in_sandbox() -> bool:
    return bool(os.environ.get("PATCHLAB_REPAIR_SANDBOXED"))


def read_text(path: Path, most: int = FILE_BYTES) -> str:
    """A file that the user has written."""
    try:
        with path.open("rb") as file:
            content = file.read(most + 1)
        if len(content) > most:
            raise OSError(0, f"it is over {most:,} bytes")
        return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()
    except (OSError, UnicodeDecodeError) as error:
        problem = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
        absent = isinstance(error, FileNotFoundError) and in_sandbox()
        hint = "This is the sandbox: `--context FILE` puts a file in ~/context." if absent else "Correct that file."
        raise PatchlabError("invalid_file", f"{path} cannot be read: {problem}.", hint) from error


class Workspace:
    def __init__(self, root: Path, code: Sequence[str] = ()) -> None:
        """`code` has globs for files that only look like tests."""
        self.root, self._git_variables = root.resolve(), dict[str, str]()
        if not self.root.is_dir():
            raise UsageError(f"{root} is not a folder.", "Correct --repo.")
        try:
            self.is_test, self.is_runner = (
                pathspec.GitIgnoreSpec.from_lines([*globs.split(), *(f"!{glob}" for glob in code)]).match_file
                for globs in (TESTS, RUNNER_FILES)
            )
        except ValueError as error:
            raise UsageError(f"{error}.", "Globs follow the syntax of .gitignore.") from error

    def git(self, *arguments: str, stdin: bytes = b"") -> str:
        return os.fsdecode(self._git(*arguments, stdin=stdin))

    def _git(self, *arguments: str, stdin: bytes) -> bytes:
        command = ["git", "-c", "core.fsmonitor=", *arguments]
        done = subprocess.run(
            command, cwd=self.root, env=os.environ | self._git_variables, input=stdin, capture_output=True
        )
        if done.returncode:
            raise PatchlabError("git", f"git failed in {self.root}: {' '.join(os.fsdecode(done.stderr).split())}", "")
        return done.stdout

    def files(self) -> list[str]:
        """The regular files that git does not ignore; outside a repository, those that are not hidden."""
        try:
            paths = self.git("ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0")
        except PatchlabError:
            found = (str(path.relative_to(self.root)) for path in self.root.rglob("*"))
            paths = [path for path in found if "/." not in f"/{path}"]
        return sorted({one for one in paths if (self.root / one).is_file() and not (self.root / one).is_symlink()})

    def has_commit(self, name: str) -> bool:
        with suppress(PatchlabError):
            return bool(
                re.fullmatch("[0-9a-f]{7,64}", name) and self.git("rev-parse", "--verify", f"{name}^{{commit}}")
            )
        return False

    def blobs(self, ids: Sequence[str]) -> Iterator[bytes]:
        stream = io.BytesIO(self._git("cat-file", "--batch", stdin="".join(f"{one}\n" for one in ids).encode()))
        while header := stream.readline():
            yield stream.read(int(header.split()[2]) + 1)[:-1]

    def read(self, path: str) -> str:
        """Such that writing it back gives the same bytes."""
        return (self.root / path).read_bytes().decode(errors="surrogateescape")

    def diff(self, paths: Iterable[str]) -> str:
        """The changes to these paths since `restored` began."""
        return self.git("--literal-pathspecs", "diff-files", "--patch", "--binary", "--", *paths)

    def apply(self, diff: Path, *flags: str) -> None:
        with self._raw_git():
            self.git("apply", "--whitespace=nowarn", *flags, str(diff))
        if "--check" not in flags:
            for row in self.git("apply", "--numstat", "-z", str(diff)).split("\0")[:-1]:
                self._forget_bytecode(os.path.join(self.git("rev-parse", "--show-cdup").strip(), row.split("\t", 2)[2]))

    def write(self, path: str, text: str) -> None:
        (self.root / path).write_bytes(text.encode(errors="surrogateescape"))
        self._forget_bytecode(path)

    def _forget_bytecode(self, path: str) -> None:
        """Python would take it for current after an edit of the same size in the same second."""
        file = self.root / path
        for cached in (file.parent / "__pycache__").glob("*.pyc") if file.suffix == ".py" else ():
            if cached.name.startswith(f"{file.stem}."):
                cached.unlink()

    @contextmanager
    def _raw_git(self) -> Iterator[Path]:
        """Use a temporary git directory, so that no attribute converts a file and the project's is not written."""
        asked = ["--show-toplevel", "--show-object-format", "--git-common-dir", "--git-dir"]
        outer, self._git_variables = self._git_variables, {}
        try:
            top, hashing, common, own = self.git("rev-parse", "--path-format=absolute", *asked).splitlines()
            with tempfile.TemporaryDirectory() as folder:
                self.git("init", "--quiet", "--bare", "--template=", f"--object-format={hashing}", folder)
                Path(folder, "objects/info/alternates").write_bytes(os.fsencode(f"{common}/objects"))
                (info := Path(folder, "info")).mkdir()
                (info / "attributes").write_text(_RAW)
                (info / "exclude").symlink_to(f"{common}/info/exclude")
                self._git_variables = {"GIT_DIR": folder, "GIT_WORK_TREE": top}
                yield Path(own)
        finally:
            self._git_variables = outer

    @contextmanager
    def restored(self) -> Iterator[None]:
        """Afterwards, every file that git does not ignore is as it was."""
        entries = b"" if in_sandbox() else self._git("ls-files", "-z", "--stage", "--full-name", ":/", stdin=b"")
        with self._raw_git() as own:
            # Only a sandbox's index is known to hold the files' very bytes. Elsewhere, each file is read afresh.
            if in_sandbox() and (own / "index").exists():
                shutil.copy2(own / "index", self._git_variables["GIT_DIR"])
            self.git("update-index", "-z", "--index-info", stdin=entries)
            self.git("add", "--all")
            tree = self.git("write-tree").strip()
            try:
                yield
            finally:
                self.git("add", "--all")
                changed = self.git("diff-index", "-z", "--cached", "--name-only", "--relative", tree)
                self.git("read-tree", "--reset", "-u", tree)
                for path in changed.split("\0")[:-1]:
                    self._forget_bytecode(path)
