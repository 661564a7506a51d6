from typing import Any

import click

from patchlab.cli.arguments import json_option, lab_argument, patchlab_command
from patchlab.cli.client import client
from patchlab.cli.output import answer_json, answer_table, say
from patchlab.cli.refusals import REASONS, describe_remedies


@patchlab_command()
@lab_argument
@click.option(
    "--allow", "--allow-host", "allow_host", metavar="HOST", multiple=True, help="Let the lab reach this host."
)
@click.option("--allow-private-host", metavar="HOST", multiple=True, help="Even at a private address.")
@click.option("--remember", is_flag=True, help="Allow them in the project's later labs too.")
@json_option
def command(lab: str | None, as_json: bool, **flags: Any) -> None:
    """List the hosts that LAB has asked its gateway for, and which were refused. A host that you allow here
    can be reached at once, and in later sessions.

    \b
      patchlab network
      patchlab network --allow docs.example.com --remember
      patchlab network --allow '*'
    """
    found = client().lab(lab).network(**flags)
    contacts = sorted(found.allowed + found.refused, key=lambda one: (one.target, one.verdict))
    if found.gateway == "down":
        say(f"The gateway is down, so nothing gets through. Stop lab {found.id} and resume it.", "yellow")
    if as_json:
        answer_json(found)
    elif flags["allow_host"] or flags["allow_private_host"]:
        say(f"Lab {found.id} may now reach {', '.join(found.opened)}." if found.opened else "No host was opened.")
    elif contacts:
        answer_table(
            ["HOST", "TIMES", "OUTCOME"], [[one.target, str(one.count), REASONS[one.verdict]] for one in contacts]
        )
        for line in describe_remedies(found.remedies):
            say(line)
    elif found.gateway:
        say(f"Lab {found.id} has asked its gateway for nothing.")
    else:
        say(f"Lab {found.id} has no gateway: its network is '{found.network}'.")
