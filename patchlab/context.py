"""The environment of one call. Nothing else reads the process's own variables or working folder."""

import os
import re
import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from patchlab import events
from patchlab.cancellation import Cancellation
from patchlab.locks import locked

if TYPE_CHECKING:
    from patchlab.engine.engine import Engine
    from patchlab.settings.configuration import Configuration
    from patchlab.workspace.host import Host


@dataclass(frozen=True)
class Streams:
    """File descriptors for a sandbox's programs to use directly."""

    stdin: int
    stdout: int
    stderr: int
    terminal: bool = False  # Whether an interactive program is to get a terminal.

    @classmethod
    def inherited(cls, *, to_stderr: bool = False) -> Self:
        """This process's own. `to_stderr` keeps stdout free for the caller."""
        return cls(0, 2 if to_stderr else 1, 2, os.isatty(0) and os.isatty(1))


@dataclass(frozen=True)
class TrustPolicy:
    """What to do about a repository's files that the user has not trusted. The sets hold requests' digests."""

    strict: bool = False
    allow: bool = False
    interactive: bool = False  # Whether to ask about a recipe for the image too, rather than go without it.
    accepted: set[str] = field(default_factory=set)
    declined: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Context:
    """Use it in a `with` block, which closes its connection to Podman."""

    environment: Mapping[str, str] = field(repr=False)
    working_folder: Path
    emit: Callable[[events.Event], None] = lambda _event: None
    streams: Streams | None = None  # Without any, what a sandbox prints becomes events.
    trust: TrustPolicy = field(default_factory=TrustPolicy)
    cancellation: Cancellation = field(default_factory=Cancellation)
    delegated_folders: tuple[Path, ...] = ()  # If the caller is a model: the only places for its sources.

    @classmethod
    def of_process(cls) -> Self:
        try:
            return cls(dict(os.environ), Path.cwd())
        except FileNotFoundError:  # The working folder has been deleted.
            return cls(dict(os.environ), Path("/deleted-working-folder"))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_details: object) -> None:
        if "engine" in vars(self):
            self.engine.close()

    # These two are imported late, since most commands that only read need neither.
    @cached_property
    def engine(self) -> "Engine":
        from patchlab.engine.engine import Engine

        return Engine(self)

    @cached_property
    def configuration(self) -> "Configuration":
        from patchlab.settings.configuration import load_configuration

        return load_configuration(self)

    @cached_property
    def hosts(self) -> dict[str, "Host"]:
        """The repositories that this call has opened, by their roots."""
        return {}

    @property
    def home(self) -> Path:
        return Path(self.environment.get("HOME") or Path.home())

    @property
    def config_home(self) -> Path:
        return self.path(self.environment.get("XDG_CONFIG_HOME") or self.home / ".config")

    @property
    def default_state(self) -> Path:
        usual = "Library/Application Support" if sys.platform == "darwin" else ".local/share"
        return self.path(self.environment.get("XDG_DATA_HOME", "").strip() or self.home / usual) / "patchlab"

    @cached_property
    def state(self) -> Path:
        if home := self.environment.get("PATCHLAB_HOME"):
            return self.path(home).resolve() / ".patchlab"
        return self.default_state.resolve()

    @property
    def configuration_folders(self) -> list[Path]:
        """The folders that may hold the user's `configuration.yaml` and `tools/`."""
        if self.environment.get("PATCHLAB_HOME"):
            return [self.state, self.state.parent / ".config" / "patchlab"]
        return [self.home / ".patchlab", self.config_home / "patchlab"]

    def state_subfolder(self, name: str) -> Path:
        """A folder of the state, made if need be, that only its owner can enter."""
        self.state.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not (self.state / name).is_dir():
            (self.state / name).mkdir(mode=0o700, exist_ok=True)
            # The state folder may lie in a repository, and hold settings that the user does commit.
            with (self.state / ".gitignore").open("a") as rules:
                rules.write(f"/{name}/\n" if rules.tell() else f"/.gitignore\n/{name}/\n")
        return self.state / name

    def path(self, path: str | Path, start: Path | None = None) -> Path:
        """An absolute path. `~` expands, and a relative one begins at `start` or in the working folder."""
        text = re.sub(r"^~(?=/|$)", lambda _: str(self.home), str(path))
        return (start or self.working_folder) / os.path.expanduser(text)  # noqa: PTH111 (Path's raises on `~nobody`)

    def lock(self, name: str | Path, activity: str) -> AbstractContextManager[None]:
        """Lock a file, or a name in the state folder. A long wait emits an event that names the `activity`."""
        path = name if isinstance(name, Path) else self.state_subfolder("locks") / name
        return locked(path, on_wait=lambda: self.emit(events.Waiting(activity)), cancellation=self.cancellation)

    def info(self, code: str, message: str) -> None:
        self.emit(events.Info(code, message))

    def warn(self, code: str, message: str) -> None:
        self.emit(events.Warning(code, message))
