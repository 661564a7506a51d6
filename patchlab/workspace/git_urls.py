"""Git URLs that are given as sources. A login in one is split off at once, so that nothing stores or shows it."""

import re
from dataclasses import dataclass, field
from urllib.parse import unquote

from patchlab.errors import PatchlabError

_SCHEMES = ("https", "http", "ssh", "git", "file")
_WITH_SCHEME = re.compile(r"([A-Za-z][\w+.-]*)://(?:([^/]*)@)?([^/]*)(.*)", re.DOTALL)
_SCP_LIKE = re.compile(r"(?:\w[\w.+-]*@)?(?:\w[\w.-]*|\[[\da-fA-F:]+\]):[^:-].*", re.DOTALL)
_HOST = re.compile(r"(?:\w[\w.-]*|\[[\da-fA-F:]+\])(?::\d{1,5})?")


@dataclass(frozen=True)
class GitUrl:
    address: str  # Without a password or a token.
    login: tuple[str, str] | None = field(default=None, repr=False)

    @property
    def identity(self) -> str:
        """The same for the usual spellings of one address."""
        address = self.address.rstrip("/")
        return address if address.startswith("file://") else address.removesuffix(".git")

    @property
    def name(self) -> str:
        last = re.split(r"[/:]", self.address.rstrip("/").removesuffix(".git").rstrip("/"))[-1]
        return re.sub(r"[^\w.-]", "-", last)[:60].strip(".-") or "repository"


def is_url(text: str) -> bool:
    return bool(_WITH_SCHEME.match(text) or _SCP_LIKE.match(text))


def parse_url(text: str) -> GitUrl:
    if not text.isprintable():
        raise _invalid("has a control character in it")
    if not (parts := _WITH_SCHEME.fullmatch(text)):
        if re.match(r"[^/@]*:[^/]*@", text):
            raise _invalid("has a password, which ssh does not take")
        return GitUrl(text)
    scheme, login, host, path = parts[1].lower(), parts[2] or "", parts[3], parts[4]
    if scheme not in _SCHEMES:
        raise _invalid(f"must start with one of {', '.join(f'{one}://' for one in _SCHEMES)}")
    if scheme == "file":
        return GitUrl(f"file://{host}{path}")
    if not _HOST.fullmatch(host) or login.startswith("-"):
        raise _invalid("has no valid host")
    if re.search(r"[?#@]", path):  # These may be a token, or the rest of a password that has a slash in it.
        raise _invalid("cannot have ?, # or @ after its host")
    user, _, password = login.partition(":")
    if scheme in ("ssh", "git"):
        return GitUrl(f"{scheme}://{f'{user}@' if user else ''}{host}{path}")
    if not unquote(login).isprintable():
        raise _invalid("has a control character in it")
    return GitUrl(f"{scheme}://{host.lower()}{path}", (unquote(user), unquote(password)) if login else None)


def _invalid(problem: str) -> PatchlabError:
    return PatchlabError("invalid_source", f"The source's URL {problem}.", "Give the address that `git clone` takes.")
