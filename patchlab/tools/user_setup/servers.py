"""An MCP server's entry: its address, its credentials and the variables that it needs."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from patchlab.settings.hosts import Origin, parse_origin
from patchlab.tools.manifest import Key
from patchlab.tools.user_setup.documents import Document, Place, walk
from patchlab.tools.user_setup.schema import UserSetup

_REFERENCES = {
    "${NAME}": r"\$\{(\w+)(?::-([^}]*))?\}",
    "$NAME": r"\$([A-Za-z_]\w*)(){0}",
    "{env:NAME}": r"\{env:(\w+)\}(){0}",
}
_PLAIN_HEADERS = ("accept", "content-type", "mcp-protocol-version")
_PLAIN_VALUE = re.compile(r"[\w/.,;=*+ -]*", re.ASCII)


class LeftOut(Exception):
    """Its message is the reason."""


@dataclass(frozen=True)
class RemoteServer:
    name: str
    url: str
    origin: Origin
    tokens: Mapping[Key, str] = field(repr=False)
    variables: tuple[str, ...]  # Those of the user's that the tokens come from.

    @property
    def address(self) -> str:
        return re.sub(r"[?#].*", "", self.url)

    @property
    def path(self) -> str:
        """What its tokens are sent for. A server of the older, SSE kind takes its messages at a path beside its own."""
        return urlsplit(self.url).path.rstrip("/").removesuffix("/sse")


def split_headers(setup: UserSetup, entry: Document, environment: Mapping[str, str]) -> tuple[Document, Document]:
    """The entry without its headers, and the headers as (value, the variables that it came from)."""
    fields, rest = setup.server_fields, dict(entry)
    literal, named = rest.pop(fields.headers, None) or {}, rest.pop(fields.header_variables or "", None) or {}
    bearer = rest.pop(fields.bearer_variable or "", None)
    if not (isinstance(literal, dict) and isinstance(named, dict)):
        raise LeftOut("its headers are not a table")
    headers = {name: _expanded(setup, str(value), environment) for name, value in literal.items()}
    headers |= {name: (environment[one], [one]) for name, one in named.items() if environment.get(str(one))}
    if bearer:
        headers["Authorization"] = (f"Bearer {_variable(str(bearer), None, environment)}", [bearer])
    return rest, headers


def remote_server(place: Place, url: str, headers: Document) -> tuple[RemoteServer, dict[str, str]]:
    """The server, and its headers with placeholders. Any header but a few may be a credential."""
    try:
        origin = parse_origin(url)
    except ValueError:
        raise LeftOut("its address is not a plain http:// or https:// one") from None
    if re.search(r"[${}\s]", url) or not url.isprintable():
        raise LeftOut("its address has a variable or a space in it")
    tokens, shown = {}, {}
    for name, (value, variables) in headers.items():
        if not value.strip() or (name.lower() in _PLAIN_HEADERS and not variables and _PLAIN_VALUE.fullmatch(value)):
            shown[name] = value
            continue
        # These go into the gateway's configuration, or through its substitutions.
        parts = re.fullmatch(r"((?i:Bearer|Basic|Token) )?([ -\[\]-~]{1,8000})", value.strip())
        if not parts or not re.fullmatch(r"(?!(?i:host)$)[A-Za-z0-9][\w-]*", name, re.ASCII):
            raise LeftOut("one of its headers has a name or a character that the gateway cannot broker")
        digest = hashlib.sha256(ascii((place, url, name)).encode()).hexdigest()[:12].upper()
        key = Key(f"PATCHLAB_MCP_{digest}", (name.lower(),), (origin.host,))
        tokens[key], shown[name] = parts[2], (parts[1] or "") + key.placeholder_value
    used = tuple(dict.fromkeys(name for _, variables in headers.values() for name in variables))
    server = RemoteServer(place[-1], url, origin, tokens, used)
    if tokens and not re.fullmatch(r"[\w/.~@:+-]*", server.path, re.ASCII):
        raise LeftOut("its address has a character that the gateway cannot broker a token for")
    return server, shown


def needed_variables(setup: UserSetup, entry: Document) -> Iterator[str]:
    for place, value in walk(entry):
        if isinstance(value, str) and place[0] == setup.server_fields.passed_variables:
            yield value
        elif isinstance(value, str):
            yield from (
                one[1] for kind in setup.references for one in re.finditer(_REFERENCES[kind], value) if not one[2]
            )


def _expanded(setup: UserSetup, text: str, environment: Mapping[str, str]) -> tuple[str, list[str]]:
    if setup.file_reference and setup.file_reference in text:
        raise LeftOut("one of its headers comes from a file")
    names = []

    def value_of(found: re.Match[str]) -> str:
        name, *default = (one for one in found.groups() if one is not None)
        names.append(name)
        return _variable(name, default[0] if default else None, environment)

    pattern = "|".join(_REFERENCES[kind] for kind in setup.references)
    return re.sub(pattern, value_of, text) if pattern else text, names


def _variable(name: str, default: str | None, environment: Mapping[str, str]) -> str:
    if (value := environment.get(name) or default) is None:
        # A token is sometimes pasted where a variable's name belongs.
        shown = name if re.fullmatch(r"[A-Z]+\d?(_[A-Z]+\d?)*", name) else "a variable"
        raise LeftOut(f"its token comes from {shown}, which is not set")
    return value
