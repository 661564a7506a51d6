"""The user's company proxy, which the gateway chains to."""

import ipaddress
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from patchlab.context import Context
from patchlab.errors import PatchlabError
from patchlab.settings.hosts import Origin, is_address, parse_host_pattern, parse_origin


@dataclass(frozen=True)
class CompanyProxy:
    origin: Origin
    login: str = field(repr=False)  # user:password, or nothing.
    direct: list[str]  # Patterns for the hosts that are reached without it.
    direct_networks: list[str]


def company_proxy(context: Context) -> CompanyProxy | None:
    variables = context.environment
    names = [name for stem in ("https", "http", "all") for name in (f"{stem}_proxy", f"{stem.upper()}_PROXY")]
    name = next((name for name in names if variables.get(name)), None)
    exceptions = (variables.get("no_proxy") or variables.get("NO_PROXY") or "").replace(",", " ").split()
    if name is None or "*" in exceptions:
        return None
    url = variables[name] if "://" in variables[name] else f"http://{variables[name]}"
    try:
        if (origin := parse_origin(url)).secure:
            raise ValueError
    except ValueError:
        raise PatchlabError(
            "invalid_proxy",
            f"{name} is not the http:// address of a proxy, the only kind that the gateway can chain to.",
            f"Correct or unset {name}, or pass --network open.",
        ) from None
    direct, networks = ["localhost"], ["127.0.0.0/8"]
    for entry in exceptions:
        with suppress(ValueError):  # There is no standard for no_proxy, so what is not understood is passed over.
            if "/" in entry:
                networks.append(str(ipaddress.ip_network(entry, strict=False)))
            else:
                pattern = parse_host_pattern(entry.lstrip("*."))
                direct += [pattern] if is_address(pattern) else [pattern, f"*.{pattern}"]
    parts = urlsplit(url)
    login = f"{unquote(parts.username)}:{unquote(parts.password or '')}" if parts.username else ""
    return CompanyProxy(origin, login, direct, networks)
