import click

from patchlab.cli.arguments import complete_lab, json_option, patchlab_command
from patchlab.cli.client import client, finish
from patchlab.cli.lab_table import show_labs
from patchlab.cli.output import answer_json, say


@patchlab_command()
@click.argument("labs", metavar="[LAB]...", nargs=-1, shell_complete=complete_lab)
@click.option("--all", "every", is_flag=True, help="Wait until all of them have stopped working.")
@click.option("--timeout", metavar="DURATION", help="Give up after 90s, 10m, 2h... The exit code is then 124.")
@json_option
def command(labs: tuple[str, ...], every: bool, timeout: str | None, as_json: bool) -> None:
    """Wait until one of the LABs stops working: its tool asks a question, finishes its turn, or ends. Then list
    those that have stopped. Ctrl-C leaves them all running.

    \b
      patchlab wait api docs
      patchlab wait api docs --all --timeout 1h
    """
    patchlab = client()
    stopped = finish(patchlab.wait(labs or [patchlab.lab()], all=every, timeout=timeout))
    answer_json(stopped) if as_json else show_labs(stopped)
    for lab in (lab for lab in stopped if lab.exit_code):
        say(f"In lab {lab.name or lab.id}, {lab.tool} exited with code {lab.exit_code}.", "yellow")
