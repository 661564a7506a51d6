"""What a gateway lets through."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from patchlab.context import Context
from patchlab.gateway.company_proxy import CompanyProxy, company_proxy
from patchlab.gateway.indexes import Indexes, Login
from patchlab.gateway.keys import BrokeredKey
from patchlab.records.lab import Port
from patchlab.settings.hosts import ANY_HOST, HOST_ALIAS, Origin, covers


@dataclass(frozen=True)
class IndexServer:
    """A package index whose requests the gateway reads."""

    origin: Origin
    logins: Sequence[Login]  # They go only with downloads.
    uploads: bool


@dataclass(frozen=True)
class Policy:
    host_ports: Sequence[int] = ()
    filtering: bool = False  # Whether the sandbox gets a proxy. The rest is for one that does.
    allowed: Sequence[str] = ()
    private: Sequence[str] = ()  # Allowed too, and even at a private address.
    local_network: bool = False  # Whether every allowed host may have a private address, other than a loopback one.
    denied: Sequence[str] = ()
    keys: Sequence[BrokeredKey] = ()
    indexes: Sequence[IndexServer] = ()
    held: Mapping[str, str] = field(default_factory=dict, repr=False)  # Variables as they were given, for `resume`.
    company: CompanyProxy | None = None
    published: Sequence[Port] = ()

    @property
    def read_origins(self) -> list[Origin]:
        """The servers for which the gateway reads inside TLS."""
        keyed = (origin for key in self.keys for origin in key.origins)
        return list(dict.fromkeys([*keyed, *(one.origin for one in self.indexes)]))


def open_policy(context: Context) -> Policy:
    """Allows all that a container with the open network could reach."""
    return Policy(filtering=True, allowed=[ANY_HOST], local_network=True, company=company_proxy(context))


def with_indexes(policy: Policy, own: Indexes, learned: Sequence[Origin] = ()) -> Policy:
    """An index that only the image names takes no uploads, unless the policy allows its host already."""
    origins = [one for one in dict.fromkeys([*own.origins, *learned]) if not covers(policy.denied, str(one))]
    servers = []
    for origin in origins:
        logins = [login for login in own.logins if login.origin == origin]
        uploads = covers([*policy.allowed, *policy.private], str(origin)) and not origin.is_loopback
        if logins or origin.is_loopback or not (uploads or origin in own.origins):
            servers.append(IndexServer(origin, logins, uploads))
    return replace(
        policy,
        host_ports=sorted({*policy.host_ports, *(one.port for one in origins if one.host == HOST_ALIAS)}),
        private=[*policy.private, *map(str, origins)],
        indexes=servers,
    )
