"""The commands, and the one place where a failure becomes an exit code."""

import signal
import sys

import click

from patchlab import __version__
from patchlab.errors import PatchlabError, UsageError
from patchlab.repair.cli import locating, repairing, transcripts
from patchlab.repair.terminal import say_error, say_json, start_logging


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="patchlab-repair")
def commands() -> None:
    """Find a bug's code, propose a bounded edit, test it, and keep the evidence.

    \b
    It is made to run in a sandbox:
      patchlab create . --tool repair -p "What is wrong" -- --test-command "python -m pytest"
    """


for _command in (repairing.repair, repairing.chat, transcripts.transcript, locating.locate, locating.eval_retrieval):
    commands.add_command(_command)


def run() -> int:
    start_logging()
    for number in (signal.SIGTERM, signal.SIGHUP):  # So that an edit on trial is taken out again.
        signal.signal(number, _end)
    try:
        return commands.main(prog_name="patchlab-repair", standalone_mode=False) or 0
    except click.Abort:
        return 130
    except click.exceptions.NoArgsIsHelpError as request:
        request.show()
        return 2
    except click.ClickException as failure:
        error: PatchlabError = UsageError(failure.format_message(), "See --help.")
    except OSError as failure:
        error = PatchlabError("system", f"{failure.filename}: {failure.strerror}.", "")
    except PatchlabError as failure:
        error = failure
    say_error(error)
    if "--json" in sys.argv:
        say_json({"error": {"code": error.code, "message": error.message, "hint": error.hint}})
    return 2 if error.code == "usage" else 1


def _end(number: int, frame: object) -> None:
    signal.signal(number, signal.SIG_IGN)
    raise SystemExit(128 + number)
