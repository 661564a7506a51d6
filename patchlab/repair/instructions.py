"""The files in which a repository tells agents how to work on it."""

from patchlab.errors import UsageError
from patchlab.repair.job import Job
from patchlab.repair.workspace import OWN_FOLDER, Workspace, read_text

_NAMES = ("AGENTS.md", "CLAUDE.md", "CODEX.md", "GEMINI.md", ".cursorrules", f"{OWN_FOLDER}/instructions.md")
_MAX_CHARACTERS = 12_000


def read_instructions(workspace: Workspace, job: Job) -> dict[str, str]:
    """By path. One that repeats another, as a link does, is left out."""
    found: dict[str, str] = {}
    usual = [name for name in _NAMES if job.instructions and (workspace.root / name).is_file()]
    for name in (*usual, *job.instruction_paths):
        if not (workspace.root / name).resolve().is_relative_to(workspace.root):
            raise UsageError(f"{name} leads outside the workspace.", "Correct it, or pass --no-instructions.")
        if (text := read_text(workspace.root / name).strip()[:_MAX_CHARACTERS]) and text not in found.values():
            found[name] = text
    return found
