"""Telling a Compose file's backing services from the project's own programs, and from what only people use."""

import re
from collections.abc import Collection
from pathlib import Path

from patchlab.detection.services import KINDS, kind_of, short_name
from patchlab.settings.compose.model import ComposeProject, ComposeService
from patchlab.settings.configuration import IMAGE_NAME

_ROLES = {
    "it is a proxy": r"traefik|nginx(-proxy|-unprivileged)?|caddy|haproxy|envoy|ngrok|cloudflared|certbot",
    "it is a console for people": r"adminer|d?pgadmin4?|pgweb|pghero|phpmyadmin|mongo-express"
    r"|redis-?(commander|insight)|kibana|grafana|flower|portainer.*|dozzle|kafdrop|akhq|cloudbeaver"
    r"|.*-(ui|dashboards?)",
    "it only looks after other containers": r"watchtower|autoheal|cadvisor|prometheus|promtail"
    r"|.*[-_]exporter|.*backup.*",
    "it runs the project's own code": r"node|python|ruby|golang|php|rust|openjdk|eclipse-temurin|maven|gradle|bun|deno"
    r"|composer|elixir|sdk|uv|playwright",
}
_SERVER = re.compile(r"^(-|postgres\b)|-server\b|mysqld\b|mariadbd\b|docker-entrypoint\.sh")
_SERVICE_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,99}", re.ASCII)


def is_host_name(name: str) -> bool:
    return bool(_SERVICE_NAME.fullmatch(name))


def served_kind(service: ComposeService) -> str:
    """Empty for a job that uses a database's image only for its client, to fill another service or to wait for it."""
    if service.build:
        return _built_kind(service)
    words = " ".join([*(service.entrypoint or ()), *(service.command or ())])
    is_job = words and service.depends_on and not service.ports and not _SERVER.search(words)
    return "" if is_job else kind_of(service.image or "")


def _built_kind(service: ComposeService) -> str:
    """For a database that the project builds, by its port or the name of its folder."""
    assert service.build
    by_port = (kind for kind, one in KINDS.items() if one.port in [port.target for port in service.ports])
    is_app = any(one.path == service.build.context for one in service.volumes) or service.depends_on
    return "" if is_app else next(by_port, kind_of(service.build.dockerfile.parent.name))


def why_not_backing(service: ComposeService, project: ComposeProject, root: Path) -> str:
    """Empty for a service that tests may need. `root` is the project's folder."""
    if service.problem:
        return f"{service.file.name} cannot be read there: {service.problem}"
    if service.build:
        return "" if is_host_name(service.name) and served_kind(service) else "it is built from the project's own files"
    if not is_host_name(service.name):
        return "its name is not one that Compose allows"
    if not (image := service.image or "") or not (re.fullmatch(IMAGE_NAME, image) and image[-1] != ":"):
        return "" if kind_of(image) else "it names no valid image"
    if kind_of(image):
        return ""
    name = short_name(image)
    built = {one.image for one in project.services.values() if one.build}
    own = {root.name.lower(), project.name.lower()} - {"", "docker", "compose"}
    if image in built or any(re.fullmatch(rf"{re.escape(one)}([-_].*)?", name) for one in own):
        return "it is the project's own image"
    if any(one.path and root.is_relative_to(one.path) and one.path != one.path.parent for one in service.volumes):
        return "it runs the project's own code"
    return next((role for role, names in _ROLES.items() if re.fullmatch(names, name)), "")


def why_not_started(
    project: ComposeProject, root: Path, ignored: Collection[str], own: str | None, wanted: Collection[str] | None
) -> dict[str, str]:
    """For each service, dependencies first; empty for those to start. `own` is the sandbox's service.

    `wanted` are the only ones that a devcontainer.json runs, besides what they and `own` depend on.
    """
    services = project.services
    first = [name for name, one in services.items() if one.active] if wanted is None else [*wanted]
    needed: dict[str, None] = {}
    entered: set[str] = set()
    pending = [(name, False) for name in reversed([*first, *([own] if own else [])])]
    while pending:
        name, done = pending.pop()
        if done:
            needed[name] = None
        elif name in services and name not in entered:
            entered.add(name)
            pending += [(name, True), *((one, False) for one in reversed(services[name].depends_on))]

    def reason(service: ComposeService) -> str:
        if service.name == own:
            return "it is the sandbox itself"
        if service.name in ignored or served_kind(service) in ignored:
            return "ignore_detected names it"
        if service.name not in needed and wanted is not None:
            return "runServices does not name it"
        if service.name not in needed:
            return f"it needs a profile, as in -e COMPOSE_PROFILES={service.profiles[0]}"
        return why_not_backing(service, project, root)

    return {name: reason(services[name]) for name in needed | dict.fromkeys(services)}
