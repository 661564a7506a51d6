"""What a gateway lets through."""

from collections.abc import Sequence
from dataclasses import dataclass

from patchlab.gateway.company import CompanyProxy
from patchlab.gateway.keys import BrokeredKey
from patchlab.records.lab import Port


@dataclass(frozen=True)
class Policy:
    host_ports: Sequence[int] = ()
    filtering: bool = False  # Whether the sandbox gets a proxy. The rest is for one that does.
    allowed: Sequence[str] = ()
    private: Sequence[str] = ()  # Allowed too, and even at a private address.
    denied: Sequence[str] = ()
    keys: Sequence[BrokeredKey] = ()
    company: CompanyProxy | None = None
    published: Sequence[Port] = ()
