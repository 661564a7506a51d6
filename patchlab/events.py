"""What a call reports while it works. Act on an event's type and fields; `str(event)` is a line for people."""

from typing import Literal

from msgspec import Struct


class Event(Struct, frozen=True, tag=True):
    pass


class Info(Event, frozen=True):
    """Something worth knowing. As with errors, the `code` is stable and the `message` may be reworded."""

    code: str
    message: str

    def __str__(self) -> str:
        return self.message


class Warning(Event, frozen=True):
    """Something went otherwise than the user may expect, and the call goes on."""

    code: str
    message: str
    log: str | None = None  # A file that says more.

    def __str__(self) -> str:
        return f"Warning: {self.message}" + (f" Log: {self.log}" if self.log else "")


class Waiting(Event, frozen=True):
    activity: str  # What the holder of a lock is doing.

    def __str__(self) -> str:
        return f"Waiting for another command, which is {self.activity}."


class ImageStarted(Event, frozen=True):
    name: str
    # install: the image with the project's dependencies. programs: the volume with a tool, or with its Node.
    action: Literal["pull", "build", "install", "programs"]
    source: str | None = None  # The project's own recipe, if it is built from one.

    def __str__(self) -> str:
        if self.action == "install":
            return "Installing dependencies (--no-install skips this)"
        if self.action == "programs":
            return f"Installing {self.name}"
        source = f" from {self.source}" if self.source else ""
        return f"Pulling {self.name}" if self.action == "pull" else f"Building image {self.name}{source}"


class ImageReady(Event, frozen=True):
    name: str
    cached: bool
    kind: Literal["image", "dependencies", "programs"] = "image"

    def __str__(self) -> str:
        if self.kind == "programs":
            return f"Installed {self.name}"
        return f"Using cached {self.kind}: {self.name}" if self.cached else f"Image built: {self.name}"


class BuildOutput(Event, frozen=True):
    """A line that a pull, a build or an install has printed."""

    line: str

    def __str__(self) -> str:
        return self.line


class SandboxReady(Event, frozen=True):
    """The lab exists, and its tool is about to start."""

    lab: str
    session: int

    def __str__(self) -> str:
        if self.session == 1:
            return f"Sandbox created: {self.lab}"
        return f"Sandbox resumed: {self.lab}, session {self.session}"


class SessionEnded(Event, frozen=True):
    """The tool has ended, and its work is recorded."""

    lab: str
    session: int

    def __str__(self) -> str:
        return f"Session {self.session} of lab {self.lab} has ended."


class Attached(Event, frozen=True):
    lab: str

    def __str__(self) -> str:
        return "Attached. Press Ctrl-] twice to detach."


class Output(Event, frozen=True):
    """A piece of what a tool or a command in a sandbox has printed. It is untrusted, and may hold terminal codes."""

    stream: Literal["stdout", "stderr"]
    data: bytes

    def __str__(self) -> str:
        return self.data.decode(errors="replace").removesuffix("\n")


class TestsStarted(Event, frozen=True):
    command: str
    side: Literal["before", "after"]
    origin: Literal["original", "patch", "verifier"]  # Whose version of the tests.
    attempt: int
    reuses_files: bool

    def __str__(self) -> str:
        whose = "the original tests" if self.origin == "original" else f"the {self.origin}'s tests"
        again = f", run {self.attempt}" if self.attempt > 1 else ""
        files = ", on the files that the last run left" if self.reuses_files else ""
        return f"Running `{self.command}` {self.side} the patch, with {whose}{again}{files}"


class RunProgress(Event, frozen=True):
    """A line of an unattended run's log."""

    run: str
    line: str

    def __str__(self) -> str:
        return self.line


class TaskDone(Event, frozen=True):
    """One of a benchmark's commits, tasks or attempts has been dealt with."""

    done: int
    total: int
    name: str
    ok: bool
    detail: str

    def __str__(self) -> str:
        return f"{self.name}  {self.detail[:300]}"
