"""Sharing out localhost's ports. Services are on the sandbox's own network, so each port can serve only one."""

from collections.abc import Sequence
from dataclasses import replace

from patchlab.detection.services import KINDS, Service


def with_ports(services: Sequence[Service]) -> tuple[list[Service], list[str]]:
    """Those that can run, in the same order, and notes on the clashes."""
    owners: dict[int, str] = {}
    placed, notes = {}, []
    # A service that is published on its own port has the best claim to it.
    for service in sorted(services, key=lambda one: not any(a == b for a, b in _published(one).items())):
        ports = _listening(service)
        if clash := next((port for port in ports if port in owners), None):
            free = [outer for outer, inner in _published(service).items() if inner == clash and outer not in owners]
            if not (free and service.kind and clash == ports[0]):
                notes.append(f"Not started, since {owners[clash]} has its port, {clash}: {service.name}")
                continue
            notes.append(
                f"{owners[clash]} has port {clash}, so {service.name} answers only at localhost:{free[0]}, "
                "and not under its name"
            )
            ports, service = (free[0],), replace(service, moved=True, hosts=())
        owners |= dict.fromkeys(ports, service.name)
        placed[service.name] = replace(service, ports=ports)
    for name, service in placed.items():
        forwards = {}
        for outer, inner in _published(service).items():
            if inner in service.ports and outer not in owners:
                owners[outer], forwards[outer] = name, inner
            elif inner in service.ports and outer != inner:
                notes.append(f"{owners[outer]} has port {outer}, so {name}'s port {inner} is not published there")
        placed[name] = replace(service, forwards=forwards)
    return [placed[one.name] for one in services if one.name in placed], notes


def _published(service: Service) -> dict[int, int]:
    return {one.published: one.target for one in (service.written.ports if service.written else ()) if one.published}


def _listening(service: Service) -> tuple[int, ...]:
    ports = [one.target for one in service.written.ports] if service.written else []
    usual = [KINDS[service.kind].port] if service.kind else []
    return tuple(dict.fromkeys([*(one for one in usual if one in ports or not ports), *ports]))
