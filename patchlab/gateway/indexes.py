"""The user's own package indexes, and their logins. Patchlab knows no index of its own."""

import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from urllib.parse import quote, unquote, urlsplit

from patchlab.settings.hosts import Origin, parse_origin


@dataclass(frozen=True)
class Login:
    origin: Origin
    folder: str  # The start of the paths that it is for. It is safe to write into a configuration.
    authorization: str = field(repr=False)


@dataclass
class Indexes:
    """The variables and files tell a sandbox's package managers of the indexes, and hold no login."""

    folders: dict[Origin, list[str]] = field(default_factory=dict)
    logins: list[Login] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)  # By path below the home.
    malformed: bool = False  # Whether some address could not be read.

    @property
    def origins(self) -> list[Origin]:
        return list(self.folders)

    @property
    def settings(self) -> str:
        return repr((self.variables, self.files))

    @property
    def need_gateway(self) -> bool:
        """Whether even a container with the open network needs a gateway to use them."""
        return bool(self.logins) or any(origin.is_this_machine for origin in self.folders)

    def add(self, url: object, authorization: str = "") -> str:
        """Record an index, and return its URL without a login, or "" if it is not an HTTP URL."""
        if not (match := re.search(r"(?:sparse\+)?(https?://\S+)", url if isinstance(url, str) else "")):
            return ""
        try:
            origin, parts = parse_origin(match[1]), urlsplit(match[1])
        except ValueError:
            self.malformed = True
            return ""
        # Python's indexes keep their files beside the folder of their pages.
        folder = quote(re.sub(r"/\+?simple$", "", parts.path.rstrip("/")), safe="/%@+") + "/"
        self.folders.setdefault(origin, []).append(folder)
        if parts.username:
            authorization = basic(unquote(parts.username), unquote(parts.password or ""))
        if re.fullmatch(r"[ -~]+", authorization):
            self.logins.append(Login(origin, folder, authorization))
        return f"{match[0].partition(':')[0]}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    def add_list(self, text: object, names: Sequence[str], separator: str = " ") -> None:
        """Record a setting's indexes, and put them in those of the named variables that are still unset."""
        words = re.split(r"\s+" if separator == " " else "[,|]", text) if isinstance(text, str) else []
        if urls := [url for word in words if (url := self.add(word))]:
            for name in names:
                self.variables.setdefault(name, separator.join(urls + [word for word in words if word == "direct"]))


def basic(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode(errors="surrogateescape")).decode()
