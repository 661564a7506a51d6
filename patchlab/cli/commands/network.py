from pathlib import Path

import click
import msgspec

from patchlab.cli.arguments import find_lab, json_option, lab_argument, parsed_by, patchlab_command
from patchlab.cli.output import answer_json, answer_table, say
from patchlab.cli.refusals import REASONS, show_refusals
from patchlab.errors import UsageError
from patchlab.labs.allowances import remember_hosts
from patchlab.labs.network import allow, contacts_of, gateway_state
from patchlab.records import catalogue
from patchlab.settings.hosts import parse_host_pattern, parse_private_pattern

_HOST = parsed_by(parse_host_pattern, "host")
_PRIVATE = parsed_by(parse_private_pattern, "host")


@patchlab_command()
@lab_argument
@click.option("--allow", "--allow-host", "hosts", type=_HOST, multiple=True, help="Let the lab reach this host.")
@click.option("--allow-private-host", "private", type=_PRIVATE, multiple=True, help="Even at a private address.")
@click.option("--remember", is_flag=True, help="Allow them in the project's later labs too.")
@json_option
def command(lab: str | None, hosts: tuple[str, ...], private: tuple[str, ...], remember: bool, as_json: bool) -> None:
    """List the hosts that LAB has asked its gateway for, and which were refused. A host that you allow here
    can be reached at once, and in later sessions.

    \b
      patchlab network
      patchlab network --allow docs.example.com --remember
      patchlab network --allow '*'
    """
    if remember and not (hosts or private):
        raise UsageError("There is nothing to --remember.", "Pass it with --allow.")
    lab_id = find_lab(lab)
    opened = allow(lab_id, hosts, private) if hosts or private else []
    found = catalogue.load(lab_id)
    if remember:
        remember_hosts(hosts, private, Path(found.tops[0].root))
    contacts, state = contacts_of(found), gateway_state(found)
    if state == "down":
        say(f"The gateway is down, so nothing gets through. Stop lab {found.id} and resume it.", "yellow")
    if as_json:
        rows = [msgspec.to_builtins(one) for one in contacts]
        answer_json(
            {
                "id": found.id,
                "network": found.options.network,
                "gateway": state,
                "allowed": [row for row in rows if row["verdict"] == "allowed"],
                "refused": [row for row in rows if row["verdict"] != "allowed"],
            }
        )
    elif hosts or private:
        say(f"Lab {found.id} may now reach {', '.join(opened)}." if opened else "No host was opened.")
    elif contacts:
        answer_table(["HOST", "TIMES", "OUTCOME"], [[c.target, str(c.count), REASONS[c.verdict]] for c in contacts])
        show_refusals(found, contacts, listed=False)
    elif state:
        say(f"Lab {found.id} has asked its gateway for nothing.")
    else:
        say(f"Lab {found.id} has no gateway: its network is '{found.options.network}'.")
