import importlib

import click

_SUMMARIES = {
    "mine": "Make tasks from a repository's past fixes.",
    "add": "Make a task of an open issue, if its failure can be reproduced.",
    "list": "List the tasks, the rejected commits or the runs.",
    "show": "Show a task, its hidden tests or its oracle.",
    "context": "Give all that an agent gets of a task.",
    "validate": "Check that the tasks still hold, or accept your edits to them.",
    "run": "Run a tool on the tasks, and grade it.",
    "grade": "Grade patches that were made elsewhere.",
    "report": "Compare runs side by side, and gate on the figures.",
    "replay": "Grade a run's patches again, and compare.",
    "export": "Write tasks or patches for SWE-bench, Harbor or PatchGym.",
    "import": "Take in tasks from those.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_SUMMARIES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _SUMMARIES:
            return None
        found: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        found.name, found.short_help = cmd_name, _SUMMARIES[cmd_name]
        return found

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_SUMMARIES.items()))


@click.group(cls=_Commands)
def command() -> None:
    """Find out which tool works best on your own code. Past fixes become tasks with hidden tests; each tool
    tries them in sandboxes, and is graded in fresh ones.

    \b
      patchlab bench mine . --out ../tasks
      patchlab bench run ../tasks --tool claude
      patchlab bench run ../tasks --tool codex
      patchlab bench report ../tasks
    """
