"""What every command of the chat works on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from msgspec import structs

from patchlab.errors import UsageError
from patchlab.repair.chat.transcript import Candidate, State, Transcript
from patchlab.repair.evidence import DIFF, Report, read_report
from patchlab.repair.extensions import read_profile
from patchlab.repair.job import Job
from patchlab.repair.workspace import Workspace


@dataclass(frozen=True)
class Chat:
    workspace: Workspace
    flags: Mapping[str, object]
    home: Path
    transcript: Transcript

    @property
    def state(self) -> State:
        return self.transcript.state

    @property
    def note(self) -> Callable[..., None]:
        return self.transcript.note

    @property
    def job(self) -> Job:
        return self.job_for({})

    def job_for(self, custom: Mapping[str, object]) -> Job:
        """A custom command's settings are the repository's, and so never overrule the user's."""
        profile = read_profile(self.workspace, self.state.profile)
        return Job().but({**profile.settings, **custom, **self.flags, **self.state.settings})

    def configure(self, kind: str, **settings: object) -> None:
        """None takes a setting back to what the flags gave."""
        merged = {name: value for name, value in (self.state.settings | settings).items() if value is not None}
        Job().but(merged)
        self.note(kind, changes={"settings": merged})

    @property
    def candidate(self) -> Candidate:
        if not self.state.candidate:
            raise UsageError("There has been no run.", "Say what is wrong.")
        return self.state.candidate

    def advance(self, kind: str, progress: Mapping[str, object], /, **facts: object) -> None:
        self.note(kind, **facts, changes={"candidate": structs.replace(self.candidate, **progress)})

    @property
    def report(self) -> Report:
        return read_report(self.home / "runs" / self.candidate.run)

    @property
    def last_report(self) -> Report:
        """Unlike `report`, this may be a run without a diff."""
        runs = [self.candidate.run, *(one["run"] for one in self.transcript.of_kind("ran"))]
        return read_report(self.home / "runs" / runs[-1])

    @property
    def diff(self) -> Path:
        if not self.candidate.has_diff:
            raise UsageError("The last run has no diff.", "/trace shows why.")
        return self.home / "runs" / self.candidate.run / DIFF


# Given the rest of the line. Its docstring is its help: the forms it takes, two spaces, and what it does.
Command = Callable[[Chat, str], None]


def usage_error(command: Command) -> UsageError:
    return UsageError(f"Use it like this: {(command.__doc__ or '').partition('  ')[0]}", "")
