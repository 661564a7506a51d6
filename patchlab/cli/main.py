"""The `patchlab` command. It imports little, so that --help is quick; each command loads when it is used."""

import gc
import importlib
import os
import signal
import sys
from types import FrameType

import click

from patchlab import __version__
from patchlab.errors import PatchlabError, explained

SECTIONS = {
    "Work in a sandbox": {
        "create": "Copy repositories into a new sandbox, and run a tool there.",
        "resume": "Go on with a lab, in a fresh sandbox merged with the host.",
        "attach": "Join a lab's running tool.",
        "send": "Give a lab's tool its next message.",
        "wait": "Wait until a lab stops working.",
        "shell": "Open a shell in a lab.",
        "exec": "Run a command in a lab.",
        "logs": "Show what a lab's tool has printed.",
        "network": "Show what a lab's gateway allowed and refused, or allow a host.",
        "sync": "Merge the host's changes into a running sandbox.",
        "stop": "End a lab's tool, and record its work.",
        "fork": "Make a second lab from a lab's work.",
    },
    "Review the work and bring it home": {
        "web": "Start, follow, review and apply work in a browser.",
        "list": "List the labs, with what each is doing.",
        "inspect": "Show everything about a lab, as JSON.",
        "diff": "List the files that a lab has changed.",
        "patch": "Write a lab's work as a patch.",
        "history": "List a lab's revisions.",
        "checkpoint": "Record the files of a running lab as a revision.",
        "rewind": "Take a lab's files back to a revision.",
        "extract": "Record a sandbox's present work on its branches.",
        "verify": "Run the tests before and after a patch, and say what that proves.",
        "evidence": "List the reports that `verify` has written.",
        "apply": "Add a lab's work, or a patch file, to your repository.",
        "publish": "Push a lab's work, and open a pull request.",
    },
    "Leave it to run unattended": {
        "run": "Queue a task, to be planned, carried out, tested and reviewed.",
        "runs": "List the runs, or show one with its plan, evidence and reviews.",
        "watch": "Follow all labs and runs on a dashboard.",
        "cancel": "End a run, and keep its work so far.",
        "mcp": "Let an agent on this machine hand work to sandboxed ones.",
    },
    "Compare tools": {
        "bench": "Turn a repository's past fixes into tasks, and grade tools on them.",
    },
    "Set up and clean up": {
        "init": "Say what a project needs, and write a .patchlab.json for it.",
        "doctor": "Check git, Podman and your settings.",
        "login": "Log a tool in to your subscription.",
        "list-tools": "List the tools.",
        "trust": "Consent to a repository's manifests and settings.",
        "images": "List Patchlab's images, with their sizes.",
        "build-image": "Build an image with tools and a project's toolchains.",
        "completion": "Print the completion script for a shell.",
        "schema": "Print the JSON Schema of a settings file.",
        "destroy": "Remove labs, with their containers and branches.",
        "gc": "Remove stale labs, and whatever no lab owns.",
    },
}
_SUMMARIES = {name: summary for section in SECTIONS.values() for name, summary in section.items()}
# These pass on the exit code of what they ran, so a failure of their own needs one that stands out.
_RUNNERS = ("create", "resume", "exec", "shell", "attach")
_INTERRUPTED = PatchlabError("interrupted", "Interrupted.", "Any work in a sandbox is kept.")


class Terminated(BaseException):
    """SIGTERM or SIGHUP. Unlike Ctrl-C, these leave the sandbox running."""


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_SUMMARIES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _SUMMARIES:
            return None
        command: click.Command = importlib.import_module(f"patchlab.cli.commands.{cmd_name.replace('-', '_')}").command
        command.name, command.short_help = cmd_name, _SUMMARIES[cmd_name]
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _SUMMARIES and not args[0].startswith("-") and not ctx.resilient_parsing:
            import difflib

            nearest = difflib.get_close_matches(args[0], _SUMMARIES, n=1)
            ctx.fail(f"No such command '{args[0]}'." + (f" Did you mean '{nearest[0]}'?" if nearest else ""))
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(11), summary) for name, summary in section.items()])


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="patchlab")
@click.option("--verbose", is_flag=True, help="Say on stderr what is being done, step by step.")
def patchlab(verbose: bool) -> None:
    """Run an AI coding tool with full permissions on a copy of your repositories, and get its work back
    as a branch and a patch.

    \b
      patchlab create . --tool shell
      patchlab diff
      patchlab apply
    """
    from patchlab.cli.output import start_logging

    start_logging(verbose)


def main() -> None:
    gc.set_threshold(200_000)  # Imports and lists of paths make many objects, and little garbage.
    arguments, rest = sys.argv[1:], None
    if "--" in arguments:
        arguments, rest = arguments[: arguments.index("--")], arguments[arguments.index("--") + 1 :]
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, _terminate)
    exit_code = _run(arguments, rest)
    if exit_code in (129, 130, 143):  # After a second signal, a job may still be cleaning up.
        sys.stderr.flush()
        os._exit(exit_code)
    gc.freeze()  # Python would otherwise spend its last moments collecting them.
    sys.exit(exit_code)


def _terminate(number: int, frame: FrameType | None) -> None:
    raise Terminated(number)


def _run(arguments: list[str], rest: list[str] | None) -> int:
    name = next((word for word in arguments if not word.startswith("-")), None)
    exit_code = 125 if name in _RUNNERS else 1
    try:
        returned = patchlab.main(arguments, "patchlab", standalone_mode=False, obj=rest)
        sys.stdout.flush()
        return returned or 0
    except Terminated as terminated:
        return 128 + int(terminated.args[0])
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return 141
    except click.exceptions.NoArgsIsHelpError as request:
        request.show()
        return 2
    except (click.Abort, KeyboardInterrupt):
        error = _INTERRUPTED
    except Exception as failure:
        error = _explained(failure)
    exit_code = {"usage": 2, "wait_timeout": 124, "interrupted": 130}.get(error.code, exit_code)

    from patchlab.cli.output import show_error

    show_error(error, as_json="--json" in arguments)
    sys.stdout.flush()
    return exit_code


def _explained(failure: Exception) -> PatchlabError:
    if isinstance(failure, click.ClickException):
        context = getattr(failure, "ctx", None)
        hint = f"See `{context.command_path if context else 'patchlab'} --help`."
        if isinstance(failure, click.NoSuchOption) and " " in failure.option_name:
            hint = "To give text that begins with a dash, write `-` in its place and put the text on stdin."
        return PatchlabError("usage", failure.format_message(), hint)
    error = explained(failure)
    return _INTERRUPTED if error.code == "cancelled" else error
