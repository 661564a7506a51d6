"""`transcript`: reading and gating a chat, with no sandbox and no model."""

from pathlib import Path

import click

from patchlab.errors import UsageError
from patchlab.repair.chat.advice import next_step
from patchlab.repair.chat.metrics import metrics_of, misses, overview
from patchlab.repair.chat.transcript import Transcript
from patchlab.repair.cli import flags
from patchlab.repair.terminal import say, say_json


@click.command()
@click.argument("chat", required=False)
@flags.evidence
@click.option("--list", "listing", is_flag=True, help="List the chats.")
@click.option(
    "--gate", "gates", multiple=True, metavar="GATE", help="validated, clean, reviewed, applied or cost=DOLLARS."
)
@click.option("--export", type=flags.PATH, metavar="FILE", help="Write it as Markdown.")
@flags.as_json
def transcript(
    chat: str | None, home: Path, listing: bool, gates: tuple[str, ...], export: Path | None, as_json: bool
) -> int:
    """Show a chat's metrics, gate it, or export it.

    CHAT is an id or a file, and is the latest by default. The exit code is 1 if it misses a gate.
    """
    if listing:
        if gates or export or chat:
            raise UsageError("--list takes no chat, --gate or --export.", "")
        found = [Transcript(path) for path in Transcript.paths(home)]
        say_json([{"id": one.id, **metrics_of(one.events)} for one in found]) if as_json else say(*map(overview, found))
        return 0
    one = Transcript(Path(chat)) if chat and (Path(chat).is_file() or "/" in chat) else Transcript.find(home, chat)
    metrics, missed = metrics_of(one.events), [reason for gate in gates for reason in misses(one.events, gate)]
    if export:
        one.export(export, metrics)
    if as_json:
        say_json({"id": one.id, "metrics": metrics, "next": next_step(one), "missed": missed})
    else:
        say(*(f"{name}: {value}" for name, value in metrics.items()), f"Next: {next_step(one)}")
        say(*(f"Missed: {reason}" for reason in missed)) if missed else None
    return int(bool(missed))
