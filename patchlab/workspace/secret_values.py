"""Finding passwords. They have no fixed format, so they are found by their label or position."""

import base64
import re
import string
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import unquote

from patchlab.workspace.scanner import switches
from patchlab.workspace.secret_strength import Strength, strength

# Matched against lower-cased text, which is several times faster than ignoring case.
_LABEL = re.compile(
    r"(?:pass(?:word|wd|phrase)?|pwd?|secret|token|key|auth(?:ident|orization)?|credentials?)"
    r"(?:[_-]?(?:base|data|value|prod|production|live|\d))?(?=[\"'\]()\s:=>,<|?])"
)
_VALUE = re.compile(
    r"""(?:
        # An entry with a name and a value, as Kubernetes and Postman have them.
        ["']?(?:</\w+>|[,:])?\s{0,80}+(?:"type":[ ]?"\w+",\s{0,80}+)?["'<]?(?:Parameter)?[Vv]alue["']?[ ]?[:=>][ \t]*
        # What is used when a variable is not set.
        |["'\])]{0,3}[ ]?(?:\|\||\?\?|\?:|or|,[ ]?default[ ]?=)\s{0,40}(?=["'`])|:-
        |["'\]]{0,2}[ \t]{0,40}(?:=>|:=|:[ ]?\w+[ ]=|[:=])[ \t]*|>
        |(?P<loose>["'],[ ]?|"?[ ]|\()(?=["'])
        |(?P<spaced>[ \t]{1,40}(?:is:?[ ])?)
    )
    (?:[bru@]?(?P<quote>\\?["'`])(?P<quoted>[^\n]{1,4096}?)(?P=quote)
    |(?P<bare>(?:(?:Bearer|Basic)[ ])?[^\s"'`;<]{1,4096}))""",
    re.VERBOSE,
)
_ARGUMENT = r"""["']?(?P<value>[^\s"'`]{1,400})"""
_AFTER_USER = r"""["'][^"'\n]{1,200}["'],\s{0,80}(?P<quote>["'])(?P<value>[^\n]{1,400}?)(?P=quote)\s{0,80}[,)\]]"""
# Each begins with plain text, which is what makes a search quick.
_PLACES = [
    re.compile(pattern)
    for pattern in (
        *(rf"{name}\b[^\n|;]{{0,300}}?[ \"']-p{_ARGUMENT}" for name in (r"mysql\w{0,8}", "mariadb")),
        *(rf"{name}\b[^\n|;]{{0,300}}? -p ?{_ARGUMENT}" for name in ("sshpass", " login", r"mongo\w{0,8}")),
        rf"redis-cli\b[^\n|;]{{0,300}}? -a {_ARGUMENT}",
        rf"curl\b(?:\\\n|[^\n]){{0,600}}?\s(?:-u ?|--user[ =])[\"']?[^\s:]{{1,200}}:{_ARGUMENT}",
        r":(?P<value>[^\s:\"'`]{1,200})@(?:tcp|unix)\(",
        *(rf"{words} {_ARGUMENT}" for words in ("IDENTIFIED BY", "identified by")),
        *(
            rf"{name}[\"']?(?: ?[=:] ?|=>| => )?[(\[]\s{{0,80}}{_AFTER_USER}"
            for name in ("auth", "Auth", "AUTH", "login", "Login", "redentials?")
        ),
        rf"getConnection\([^,\n]{{1,400}},\s{{0,80}}{_AFTER_USER}",
    )
]
_IN_NAMES = string.ascii_letters + string.digits + "_.-"
_PASSWORD = re.compile(
    r"password|passwd|passphrase|(?<![a-z])pwd|^[-_.]*pass\d?$"
    r"|(db|database|pg|sql|postgres|mongo|redis|mq|smtp|mail|ftp|ssh|ldap|proxy|admin|root|user|auth|login|store|key)"
    r"[_.-]?(pass|pwd?)(?![a-z])",
    re.IGNORECASE,
)
# A pass may as well be a compiler's or a renderer's.
_PERHAPS_PASSWORD = re.compile(r"(?i:(?<![a-z])(pass|pw)(?![a-z]))|[a-z](Pass|Pwd?)$")
_OTHER_SECRET = re.compile(
    r"secret|token|credential|authident|authorization|(^|_)auth$"
    r"|(api|access|private|auth|master|encryption|signing|license|app|client|account|service)[_.-]?key",
    re.IGNORECASE,
)
_NOT_SECRET = re.compile(r"publi|cache|gpg|site_?key|csrf|page|next_?token|hashed|encrypted", re.IGNORECASE)
_URL = re.compile(r"://[^\s/:@\"'<>]{0,200}:([^\s/\"'<>]{1,400})@([\w.-]+)")
_NO_REAL_HOST = re.compile(r"[^.]*|127\..*|(.*\.)?(example(\.\w+)?|test|invalid|localhost|host\.com)", re.IGNORECASE)
# Many providers of models hand out keys that begin like this, in lengths that no rule knows.
_MODEL_KEY = re.compile(r"sk-(?<![\w-]sk-)[\w-]{24,400}")
_MADE_FOR_TESTS = re.compile(r"[0-9a-fA-F-]+|eyJ.*")
_COMMENT = re.compile(r"\s*(#|//|/?\*|--)")


def labelled(text: str, least: Strength, *, source: bool, test: bool = False) -> Iterator[str]:
    """The values of the settings that are named like secrets. In source code, only text is a value."""
    judged = 0
    for label in _LABEL.finditer(text.encode("ascii", "replace").lower().decode()):
        found = _VALUE.match(text, label.end()) if label.end() > judged else None
        if not found:
            continue
        line = text[max(0, label.start() - 300) : label.start()].rpartition("\n")[2]
        before = line[: max(len(line.rstrip(_IN_NAMES)), len(line) - 40)]
        name, value = line[len(before) :] + text[label.start() : label.end()], found["quoted"] or found["bare"]
        if found["bare"] and before.endswith(("?", "&", "&amp;")):
            value = value.partition("&")[0]
        if least >= Strength.JUMBLED and value.startswith("Basic ") and strength(_basic_password(value)) < least:
            continue
        value = value.removeprefix("Bearer ").removeprefix("Basic ")
        needed = needed_for(name, value, least)
        if not needed or (test and not is_password(name) and _MADE_FOR_TESTS.fullmatch(value)):
            continue
        if found["bare"] and source and not before.endswith(";"):  # As in a connection string.
            if not (_COMMENT.match(before) or any(before.count(quote) % 2 for quote in "\"'`")):
                continue
            needed = max(needed, Strength.LIKELY if text[label.end()] == "=" else Strength.JUMBLED)
        if not _is_setting(found, before, name):
            if not _PASSWORD.search(name):
                continue
            needed = max(needed, Strength.JUMBLED)
        if len(value) > 1000:  # To judge it again from each label inside it could take minutes.
            judged = found.end()
        if strength(value) >= needed:
            yield value.rstrip(".,)}\\") if found["bare"] else value


def _basic_password(header: str) -> str:
    with suppress(ValueError):
        return base64.b64decode(header.removeprefix("Basic ")).decode().partition(":")[2]
    return header


def is_password(name: str) -> bool:
    return bool(_PASSWORD.search(name) or _PERHAPS_PASSWORD.search(name))


def needed_for(name: str, value: str, least: Strength) -> Strength | None:
    """How real a value has to look under this label. None if it is not the label of a secret."""
    if _NOT_SECRET.search(name):
        return None
    if _PASSWORD.search(name):
        return least
    if _PERHAPS_PASSWORD.search(name):
        sure = least < Strength.LIKELY or name.isupper() or switches(value) >= 3
        return least if sure else max(least, Strength.JUMBLED)
    if _OTHER_SECRET.search(name):
        return (
            least if least < Strength.LIKELY or (least == Strength.LIKELY and switches(value) >= 3) else Strength.RANDOM
        )
    return Strength.RANDOM if name.endswith("_KEY") else None


def _is_setting(found: re.Match[str], before: str, name: str) -> bool:
    """define('DB_PASSWORD', '...') sets one, and so do a flag and a line of .yarnrc. Most such pairs do not."""
    if found["spaced"]:
        return name.startswith("--") or before.rstrip().endswith(("ENV", "setenv"))
    return not found["loose"] or name.isupper() or name.startswith(("_auth", "--"))


def in_commands(text: str, least: Strength) -> Iterator[str]:
    """The passwords that follow a user's name, or a flag of a well-known program."""
    values = (found["value"] for place in _PLACES for found in place.finditer(text))
    return (value for value in values if strength(value) >= max(least, Strength.LIKELY))


def in_urls(text: str, least: Strength | None, *, example: bool = False) -> Iterator[str]:
    """The passwords in URLs. One for a host on the internet needs to look less real than `least` to count."""
    for password, host in _URL.findall(text):
        for_real_host = min(least, Strength.WORDS) if least and not example else Strength.LIKELY
        needed = least if _NO_REAL_HOST.fullmatch(host) else for_real_host
        if needed and strength(unquote(password)) >= needed:
            yield password


def model_keys(text: str) -> Iterator[str]:
    return (key for key in _MODEL_KEY.findall(text) if strength(key) == Strength.RANDOM)
