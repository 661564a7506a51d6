"""The network policy of a new session, from the flags, the user's settings, the tool and the projects."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from patchlab.errors import PatchlabError, name_some
from patchlab.gateway.company import company_proxy
from patchlab.gateway.indexes import find_indexes
from patchlab.gateway.keys import broker, chosen_server
from patchlab.gateway.policy import Policy
from patchlab.labs.plan import Plan, defaults_for
from patchlab.settings.hosts import THE_HOST, expression, is_address, parse_host_pattern, split_port
from patchlab.tools.manifest import Manifest

log = logging.getLogger(__name__)


def make_policy(plan: Plan, variables: Mapping[str, str]) -> tuple[Policy | None, dict[str, str]]:
    """The policy, if the session needs a gateway, and the variables that name its package indexes.

    `variables` are the user's own. A repository's never say where a key may go.
    """
    options, manifest = plan.options, plan.tool.manifest
    wishes = [file.project.network for file in plan.requirements.files]
    defaults = [one for one, _ in defaults_for(plan.configuration, plan.sources)]
    ports = [*options.host_ports, *(p for one in defaults for p in one.host_port)]
    policy = Policy(sorted({*ports, *(port for one in wishes for port in one.host_ports)}))
    if options.network == "open" and any(one.deny_hosts for one in wishes):
        log.warning("The network is open, so deny_hosts in .patchlab.json has no effect. Pass --network allowlist.")
    if options.network != "allowlist":
        return policy if policy.host_ports else None, {}

    keys, indexes = broker(manifest, variables), find_indexes()
    servers = [origin for rule in manifest.keys if (origin := chosen_server(rule, variables))]
    for port in {origin.port for origin in servers if origin.host == THE_HOST} - set(policy.host_ports):
        raise PatchlabError(
            "closed_port", f"The tool is pointed at {THE_HOST}:{port}, which is closed.", f"Pass --host-port {port}."
        )
    named = [*options.allowed_hosts, *(host for one in defaults for host in one.allow_host)]
    named += [*manifest.hosts, *(host for one in wishes for host in one.allow_hosts)]
    allowed = [*map(parse_host_pattern, named), *(str(origin) for key in keys for origin in key.origins)]
    private = [*options.private_hosts, *(host for one in defaults for host in one.allow_private_host)]
    # Whoever writes down an address, or points their own tools at a server, means that very one.
    private += [*filter(is_address, allowed), *map(str, [*servers, *indexes.origins])]
    policy = replace(
        policy,
        filtering=True,
        allowed=allowed,
        private=[*map(parse_host_pattern, private)],
        denied=[parse_host_pattern(host) for one in wishes for host in one.deny_hosts],
        keys=keys,
        company=company_proxy(),
        published=options.ports,
    )
    warn_of_useless([*options.allowed_hosts, *options.private_hosts], policy.denied)
    return policy, indexes.variables


def warn_of_useless(patterns: Sequence[str], denied: Sequence[str]) -> list[str]:
    """Returns the others."""
    useful = []
    for pattern in patterns:
        host, port = split_port(pattern)
        if host in ("localhost", "127.0.0.1", "[::1]", THE_HOST):
            log.warning("To reach this machine, pass --host-port PORT, and connect to %s:PORT.", THE_HOST)
        elif any(re.match(expression(one), f"{host}:{port or 443}") for one in denied):
            log.warning("%s stays refused, since deny_hosts in .patchlab.json covers it.", pattern)
        else:
            useful.append(pattern)
    return useful


def warn_of_redirected(policy: Policy, variables: Mapping[str, str], earlier: Mapping[str, str]) -> None:
    """`earlier` are the variables of the lab's last sandbox."""
    for key in policy.keys:
        if not chosen_server(key.rule, variables) and (lost := [n for n in key.rule.url_variables if earlier.get(n)]):
            servers = name_some([*map(str, key.origins)]) or "no server"
            log.warning("%s is no longer set, so %s now goes to %s.", lost[0], key.rule.variable, servers)


def warn_of_unbrokered(manifest: Manifest, policy: Policy, variables: Mapping[str, str], others: Sequence[str]) -> None:
    """`others` are the credentials that are not variables."""
    brokered = {key.rule.variable for key in policy.keys}
    bare = [name for name in manifest.authentication.variable_names if variables.get(name) and name not in brokered]
    if bare or others:
        log.warning("The gateway cannot broker these, so the sandbox holds them: %s", name_some([*bare, *others]))
