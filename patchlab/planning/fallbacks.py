"""What a fallback may have. It reaches its own provider with its own key, and has nothing else that is new."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from patchlab.context import Context
from patchlab.errors import PatchlabError
from patchlab.evidence.redaction import SECRET_NAME
from patchlab.planning.plan import Plan
from patchlab.planning.policy import make_policy
from patchlab.sandbox.login import login_volume
from patchlab.settings.hosts import ANY_HOST, split_port
from patchlab.tools.credentials import missing_credentials
from patchlab.tools.discovery import Tool, discover
from patchlab.tools.manifest import Manifest

# The errors that mean that a tool cannot even be started.
UNBUILT = ("build_failed", "validation_failed", "image_unavailable")

_SHORTEST_KEY = 12  # Local servers take any word for a key.


def added_hosts(first: Plan, fallback: Plan) -> list[str]:
    """The hosts that only the fallback may reach. Refuses one whose manifest would open the network."""
    known = _hosts(first)
    added = [] if ANY_HOST in known else [host for host in _hosts(fallback) if host not in known]
    if any(split_port(host)[0] == ANY_HOST for host in added):
        raise PatchlabError(
            "fallback_too_wide",
            f"{fallback.options.tool} may reach every public host, so it cannot stand in for {first.options.tool}.",
            "Name its provider's hosts in its manifest or in tool_hosts, or pass --allow-host '*' for both.",
        )
    return added


def others_keys(context: Context, own: Manifest, others: Iterable[Manifest], values: Mapping[str, str]) -> set[str]:
    """Which of these variables hold a key that is not this tool's: another tool's, or any known provider's."""
    if not values:
        return set()
    bundled = {key.variable for tool in discover(context).tools for key in tool.manifest.keys}
    foreign = bundled.union(*map(key_variables, others)) - key_variables(own)
    known = {**context.environment, **values}
    keys = {known.get(name, "") for name in foreign} - {known.get(name, "") for name in key_variables(own)}
    keys = {key for key in keys if len(key) >= _SHORTEST_KEY}
    return {name for name, value in values.items() if name in foreign or any(key in value for key in keys)}


def missing_keys(context: Context, tool: Tool, given: Mapping[str, str | None]) -> list[str]:
    """Sentences on what the tool's manifest asks for and does not get. `given` has the values for -e."""
    logged_in, names = bool(login_volume(context, tool.manifest)), [name for name, value in given.items() if value]
    return [*missing_credentials(context, tool, logged_in=logged_in, given=names)]


def key_variables(manifest: Manifest) -> set[str]:
    passed = filter(SECRET_NAME.search, manifest.passed_variables)
    return {*manifest.authentication.variable_names, *(key.variable for key in manifest.keys), *passed}


def _hosts(plan: Plan) -> list[str]:
    manifest, environment = plan.tool.manifest, plan.context.environment
    names = (*manifest.authentication.variable_names, *manifest.passed_variables)
    values = {name: value for name in names if (value := plan.request.variables.get(name) or environment.get(name))}
    policy = make_policy(replace(plan, context=replace(plan.context, emit=lambda _event: None)), values)
    return [*dict.fromkeys(host.removesuffix(":443") for host in policy.allowed)] if policy else []
