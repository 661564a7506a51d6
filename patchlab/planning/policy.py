"""The network policy of a new session, from the flags, the user's settings, the tool and the projects."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from patchlab.context import Context
from patchlab.errors import PatchlabError, name_some
from patchlab.gateway.company_proxy import company_proxy
from patchlab.gateway.keys import broker, chosen_server, key_rules
from patchlab.gateway.policy import Policy
from patchlab.planning.plan import Plan
from patchlab.planning.request import defaults_for
from patchlab.planning.variables import refuse_embedded_keys
from patchlab.sandbox.login import login_volume
from patchlab.settings.hosts import HOST_ALIAS, covers, is_address, parse_host_pattern, split_port


def make_policy(plan: Plan, variables: Mapping[str, str]) -> Policy | None:
    """The policy, if the session needs a gateway. It has no package indexes yet.

    `variables` are the user's own. A repository's never say where a key may go.
    """
    context, options, manifest = plan.context, plan.options, plan.tool.manifest
    settings = [file.project.network for file in plan.project_files.present]
    defaults = [one for one, _ in defaults_for(context.configuration, plan.sources, options.pull_request)]
    ports = [*options.host_ports, *(p for one in defaults for p in one.host_port)]
    policy = Policy(sorted({*ports, *(port for one in settings for port in one.host_ports)}))
    if options.network == "open" and any(one.deny_hosts for one in settings):
        context.warn(
            "deny_hosts_unused",
            "The network is open, so deny_hosts in .patchlab.json has no effect. Leave out --network open.",
        )
    if options.network != "allowlist":
        return policy if policy.host_ports else None

    rules = key_rules(context, manifest, variables)
    keys = broker(rules, variables)
    servers = [origin for rule in rules if (origin := chosen_server(rule, variables))]
    for port in {origin.port for origin in servers if origin.host == HOST_ALIAS} - set(policy.host_ports):
        raise PatchlabError(
            "closed_port", f"The tool is pointed at {HOST_ALIAS}:{port}, which is closed.", f"Pass --host-port {port}."
        )
    named = [*options.allowed_hosts, *(host for one in defaults for host in one.allow_host)]
    named += [*(manifest.hosts or ()), *(host for one in settings for host in one.allow_hosts)]
    if manifest.login and manifest.login.hosts and login_volume(context, manifest):
        named += manifest.login.hosts
    allowed = [*map(parse_host_pattern, named), *(str(origin) for key in keys for origin in key.origins)]
    private = [*options.private_hosts, *(host for one in defaults for host in one.allow_private_host)]
    # An address or server that the user names explicitly may be private.
    private += [*filter(is_address, allowed), *map(str, servers)]
    policy = replace(
        policy,
        filtering=True,
        allowed=allowed,
        private=[*map(parse_host_pattern, private)],
        denied=[parse_host_pattern(host) for one in settings for host in one.deny_hosts],
        keys=keys,
        company=company_proxy(context),
        published=options.ports,
    )
    effective_hosts(context, [*options.allowed_hosts, *options.private_hosts], policy.denied)
    refuse_embedded_keys(manifest, policy, variables, options.variables)
    return policy


def effective_hosts(context: Context, patterns: Sequence[str], denied: Sequence[str]) -> list[str]:
    """Warn of the patterns that can have no effect, and return the others."""
    useful = []
    for pattern in patterns:
        host, port = split_port(pattern)
        if host in ("localhost", "127.0.0.1", "[::1]", HOST_ALIAS):
            context.warn(
                "host_is_this_machine",
                f"To reach this machine, pass --host-port PORT, and connect to {HOST_ALIAS}:PORT.",
            )
        elif covers(denied, f"{host}:{port or 443}"):
            context.warn("host_denied", f"{pattern} stays refused, since deny_hosts in .patchlab.json covers it.")
        else:
            useful.append(pattern)
    return useful


def warn_of_redirected(
    context: Context, policy: Policy, variables: Mapping[str, str], earlier: Mapping[str, str]
) -> None:
    """`earlier` are the variables of the lab's last sandbox."""
    for key in policy.keys:
        if not chosen_server(key.rule, variables) and (lost := [n for n in key.rule.url_variables if earlier.get(n)]):
            servers = name_some([*map(str, key.origins)]) or "no server"
            context.warn("key_redirected", f"{lost[0]} is no longer set, so {key.rule.variable} now goes to {servers}.")
