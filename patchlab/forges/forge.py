"""A project on a forge, found from the address of a git remote."""

import re
from dataclasses import dataclass
from typing import Literal
from urllib.parse import quote, urlsplit

from patchlab.context import Context
from patchlab.errors import PatchlabError, name_some
from patchlab.workspace.host import Host

Kind = Literal["github", "gitlab"]

_SERVER = re.compile(r"[a-z0-9][a-z0-9.-]*(:[0-9]+)?")
_PROJECT = re.compile(r"(?!\.+/)[\w.-]+(/(?!\.+(/|$))[\w.-]+)+", re.ASCII)
_SSH_SERVERS = {"ssh.github.com": "github.com", "altssh.gitlab.com": "gitlab.com"}


@dataclass(frozen=True)
class Project:
    server: str  # With the port, if the web pages have one.
    path: str  # Such as owner/name.
    scheme: str = "https"

    @property
    def url(self) -> str:
        return f"{self.scheme}://{self.server}/{self.path}"

    def api_path(self, kind: Kind) -> str:
        return f"repos/{self.path}" if kind == "github" else f"projects/{quote(self.path, safe='')}"


def project_at(address: str) -> Project | None:
    """None for a folder, or for anything else that cannot be on a forge."""
    if short := re.fullmatch(r"(?:[^@/:]+@)?([^@/:]+):(?!//|:)(.+)", address):
        address = f"ssh://{short[1]}/{short[2]}"
    try:
        parts = urlsplit(address)
        server, port = parts.hostname or "", parts.port
    except ValueError:
        return None
    if parts.scheme not in ("http", "https"):
        server = _SSH_SERVERS.get(server, server)
    elif port and port != {"http": 80, "https": 443}[parts.scheme]:
        server += f":{port}"
    path = parts.path.strip("/").removesuffix(".git")
    if not (_SERVER.fullmatch(server) and _PROJECT.fullmatch(path)):
        return None
    return Project(server.removeprefix("www."), path, "http" if parts.scheme == "http" else "https")


def without_credentials(text: str) -> str:
    return re.sub(r"(?i)\b(https?://)[^/\s]*@", r"\1", text)


def remote_names(host: Host) -> list[str]:
    return [name[7:-4] for name in host.configuration if name.startswith("remote.") and name.endswith(".url")]


def default_remote(host: Host, *preferred: str | None) -> str:
    """The first of the preferred remotes that exists, or else origin, or else the only one."""
    names = remote_names(host)
    for name in (*preferred, "origin", *(names if len(names) == 1 else ())):
        if name and name in names:
            return name
    if names:
        message = f"{host.root} has several remotes, and none is origin: {name_some(names)}."
        raise PatchlabError("no_remote", message, "Name the one to use.")
    raise PatchlabError("no_remote", f"{host.root} has no remote.", "Add one with `git remote add origin URL`.")


def project_of(host: Host, remote: str, *, push: bool = False) -> Project | None:
    """`insteadOf` may expand a short name into a forge's address, or turn that address into a mirror's."""
    written = host.configuration.get(f"remote.{remote}.pushurl") if push else None
    expanded = host.git.text("remote", "get-url", *(["--push"] if push else []), "--", remote)
    found = [project_at(address) for address in (written or host.configuration[f"remote.{remote}.url"], expanded)]
    projects = [project for project in found if project]
    return next((one for one in projects if named_kind(host.context, one.server)), projects[-1] if projects else None)


def named_kind(context: Context, server: str) -> Kind | None:
    """The kind of a public forge, or of one that the user's variables name."""

    def named(variable: str) -> str:
        return context.environment.get(variable, "").lower().split("://")[-1].rstrip("/")

    if server in ("github.com", named("GH_HOST")) or server.endswith(".ghe.com"):
        return "github"
    return "gitlab" if server in ("gitlab.com", named("GITLAB_HOST"), named("GL_HOST")) else None
