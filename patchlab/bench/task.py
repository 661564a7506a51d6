"""A task, and the folder that holds it. `documents/stored-formats.md` describes it."""

import hashlib
import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field, structs

from patchlab.errors import PatchlabError, name_some
from patchlab.evidence.report import Command
from patchlab.records.storage import read_record, write_record
from patchlab.settings.configuration import IMAGE_NAME
from patchlab.settings.project import Requirements

FORMAT = 1
TASK_FORMAT = 2  # Of task.json and suite.json.
TASK_ID = r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}"
PATCH_BYTES = 16 * 2**20
PROMPT, HIDDEN_TESTS, ORACLE = "prompt.md", "hidden_tests.patch", "oracle.patch"

Tree = Annotated[str, Meta(pattern=r"\A[0-9a-f]{40}\Z")]
GateName = Literal["fetched", "set_up", "reproduced"]


class RecipeFile(Struct, frozen=True):
    path: str
    content: bytes
    executable: bool = False

    def __post_init__(self) -> None:
        if not self.path.isprintable() or {"", ".", "..", ".git"} & {*self.path.lower().split("/")}:
            raise ValueError(f"{self.path!r} is not a path in the project")


class Recipe(Struct, frozen=True):
    """The project's devcontainer.json or Containerfile, with the files that belong to it."""

    files: tuple[RecipeFile, ...]
    name: str | None = None  # Which of several devcontainers.


class IssueFacts(Struct, frozen=True):
    """What only the task of an open issue has. Such a task has no oracle."""

    url: str | None
    unloaded: list[str] = []  # Those to mend that are files which do not load, so that their tests are not known.
    also_failing: list[str] = []  # Tests that fail for some other reason, and are not counted.


class Setup(Struct, frozen=True, kw_only=True):
    tree: Tree  # The tree to install from. Its code is never newer than the base's.
    image: Annotated[str, Meta(pattern=rf"\A{IMAGE_NAME}\Z")] | None = None
    install: bool = True
    requirements: Requirements = field(default_factory=Requirements)
    ignore_detected: tuple[str, ...] = ()
    recipe: Recipe | None = None


class Task(Struct, frozen=True, kw_only=True):
    id: Annotated[str, Meta(pattern=rf"\A{TASK_ID}\Z")]
    title: str = ""
    repository: str = ""
    folder: str = ""  # Within the repository. Trees and patches are relative to it.
    base_commit: Annotated[str, Meta(pattern=r"\A[0-9a-f]*\Z")] = ""
    commit: str = ""
    date: str = ""
    base: Tree
    setup: Setup
    commands: list[Command]
    code: tuple[str, ...] = ()  # Globs for files that only look like tests.
    timeout: float = 600  # For each run of a command. 0 is none.
    left_out: tuple[str, ...] = ()  # Tests that the user finds unfair.
    issue: IssueFacts | None = None
    # What validation found.
    fail_to_pass: list[str] = []
    pass_to_pass: list[str] = []
    flaky: list[str] = []
    by_exit_code: bool = False  # Whether a command names no tests, and so counts as one.
    installed: bool = True  # Whether every dependency could be installed.
    seconds: float = 0  # One run of the tests, with the oracle.
    hashes: dict[str, str] = {}
    seal: str = ""  # The hash of all the other fields.


@dataclass(frozen=True)
class Bundle:
    """A task with its texts. The two patches each apply to the base."""

    task: Task
    prompt: str
    hidden_tests: bytes
    oracle: bytes

    @property
    def files(self) -> dict[str, bytes]:
        return {PROMPT: self.prompt.encode(errors="replace"), HIDDEN_TESTS: self.hidden_tests, ORACLE: self.oracle}


class InvalidTask(PatchlabError):
    def __init__(self, reason: str) -> None:
        super().__init__("unfit_task", reason, "documents/bench.md says what a task needs.")


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def hash_of_fields(fields: dict[str, Any]) -> str:
    kept = {name: value for name, value in fields.items() if name not in ("seal", "format")}
    return digest(json.dumps(kept, sort_keys=True).encode())


def with_hashes(bundle: Bundle) -> Task:
    task = structs.replace(bundle.task, hashes={name: digest(content) for name, content in bundle.files.items()})
    return structs.replace(task, seal=hash_of_fields(msgspec.to_builtins(task)))


def save(bundle: Bundle, folder: Path) -> None:
    """A new task is written atomically."""
    draft = folder.with_name(f".{folder.name}")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    for name, content in bundle.files.items():
        (draft / name).write_bytes(content)
    write_record(draft / "task.json", with_hashes(bundle), TASK_FORMAT)
    (draft / "task.json").chmod((draft / PROMPT).stat().st_mode)
    if not folder.exists():
        draft.rename(folder)
        return
    for name in (*bundle.files, "task.json"):
        (draft / name).replace(folder / name)
    draft.rmdir()


def load(folder: Path, *, as_edited: bool = False) -> Bundle:
    """`as_edited` accepts a task that no longer matches its hashes."""
    try:
        files = {name: read_limited(folder / name) for name in ("task.json", PROMPT, HIDDEN_TESTS, ORACLE)}
        task = read_record(folder / "task.json", Task, TASK_FORMAT)
        bundle = Bundle(task, files[PROMPT].decode("utf-8-sig"), files[HIDDEN_TESTS], files[ORACLE])
    except (OSError, UnicodeDecodeError) as error:
        problem = (
            f"{Path(error.filename).name}: {error.strerror}" if isinstance(error, OSError) else f"{PROMPT}: {error}"
        )
        raise PatchlabError("damaged_task", f"{folder.name} is damaged: {problem}.", "Delete its folder.") from error
    if task.id != folder.name:
        raise PatchlabError("damaged_task", f"{folder.name} holds the task {task.id}.", "Give the folder that name.")
    altered = [name for name in bundle.files if digest(files[name]) != task.hashes.get(name)]
    altered += ["task.json"] if hash_of_fields(json.loads(files["task.json"])) != task.seal else []
    if altered and not as_edited:
        raise PatchlabError(
            "altered_task",
            f"{task.id} has been altered since it was validated: {name_some(altered)}.",
            "If that was meant, `patchlab bench validate --update` accepts it.",
        )
    return bundle


def read_limited(path: Path) -> bytes:
    """Tasks are untrusted, so this follows no link and waits on no pipe."""
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        content = file.read(PATCH_BYTES + 1) or b""
    if len(content) > PATCH_BYTES:
        raise OSError(0, "it is over 16 MiB", str(path))
    return content
