"""The prompts that the agentless and deepagents runtimes share."""

from collections.abc import Iterable

from patchlab.repair.context import Excerpt
from patchlab.repair.gate import MAX_EDITS, MAX_LINES
from patchlab.repair.runtimes.interface import Rejection, RepairTask

_OUTPUT_CHARACTERS = 5000

RULES = f"""You repair a bug in a repository. You cannot change files: you propose edits, which are then tested.
An edit replaces `old`, which must occur exactly once in its file, with `new`. Copy `old` exactly, indentation included.
Propose at most {MAX_EDITS} edits, of {MAX_LINES} lines in all. Tests and their settings may not be edited.
Mend the cause with the smallest change that is right in general. Never special-case a test's inputs."""


def rules_for(task: RepairTask) -> str:
    files = (f'<instructions path="{path}">\n{text}\n</instructions>' for path, text in task.instructions.items())
    return "\n\n".join(filter(None, [RULES, *files, task.guidance]))


def problem_of(task: RepairTask) -> str:
    if task.before.exit_code == 0:
        return f"<issue>\n{task.issue}\n</issue>\n\nNo test shows this yet. `{task.command.text}` must still pass."
    return f"<issue>\n{task.issue}\n</issue>\n\n`{task.command.text}` fails:\n{_output(task.before.output)}"


def code_of(excerpts: Iterable[Excerpt]) -> str:
    return "\n\n".join(f'<code path="{e.path}" lines="{e.first}-{e.last}">\n{e.text}\n</code>' for e in excerpts)


def feedback_of(rejection: Rejection) -> str:
    output = f"\n{_output(rejection.output)}" if rejection.output else ""
    return f"That did not work, and the files are as they were at first. {rejection.reason}{output}"


def _output(text: str) -> str:
    return f"<output>\n{text[-_OUTPUT_CHARACTERS:].strip()}\n</output>"
