"""Finding passwords, which have no shape for a scanner to know: they are known by their label, or place in a URL."""

import enum
import re
import string
from collections.abc import Iterator
from urllib.parse import unquote

from patchlab.workspace.scanner import looks_random, switches


class Strength(enum.IntEnum):
    """How much a value looks like a real secret."""

    NONE = 0  # A reference to a secret, or a blank to fill in.
    LITERAL = 1  # Such as "postgres".
    WORDS = 2
    LIKELY = 3
    RANDOM = 4


# It is matched against small letters, which is several times as quick as to ignore case.
_LABEL = re.compile(
    r"(?:pass(?:word|wd|phrase)?|pwd|secret|token|key|auth(?:ident|orization)?|credentials?)"
    r"(?:[_-]?(?:base|data|value|prod|production|live|\d))?(?=[\"'\] \t]{0,40}[:=>,]|[\"']? (?:value=)?[\"'])"
)
_VALUE = re.compile(
    r"""(?:["'\]]{0,2}[ \t]*(?:=>|:=|:[ ]?\w+[ ]=|[:=])[ \t]*|>|"[ ]value=|(?P<loose>["'],[ ]?|"?[ ])(?=["']))
    (?:[bru@]?(?P<quote>\\?["'`])(?P<quoted>[^\n]{1,4096}?)(?P=quote)
    |(?P<bare>(?:(?:Bearer|Basic)[ ])?[^\s"'`;<]{1,4096}))""",
    re.VERBOSE,
)
_IN_NAMES = string.ascii_letters + string.digits + "_.-"
_PASSWORD = re.compile(r"password|passwd|passphrase|(?<![a-z])(pass|pwd)", re.IGNORECASE)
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

_REFERENCE = re.compile(
    r"^[$%]\(?[A-Za-z_]+\w*[%)]?$|\$[{(]|\{\{|#\{|%[(s]|^[<{\[(!*&|>=]\W*$|^[<{\[].*[>}\]],?$|^[\w.]+[(\[](.*[)\]],?)?$"
    r"|^[!*&][a-z_]+$|^(true|false|null|none|nil|yes|no|~),?$|^\W+$|x{5}|\*{3}|\.{3}"
    r"|your[-_ ]|change[-_ ]?(me|this|it)|replace[-_ ]?me",
    re.IGNORECASE,
)
_OTHER_THING = re.compile(
    r"^[~.]{0,2}/[\w.-]+/[\w./-]*$|^\w+://|^arn:|^[~^<>=v]*\d+\.\d+|^(npm|workspace|file|env|ENC)[:\[(]|^sha\d+[-:]"
    r"|^\$(2[aby]?|\d|argon2\w*|apr1)\$|^(pbkdf2|scrypt|argon2)|^[A-Za-z_]+(\.[A-Za-z_]+\d?)+,?$|^[A-Z]+\d?(_[A-Z]+\d?)+$"
    r"|\.(json|pem|key|txt|ya?ml)$|\\[dsw]|(?i:example|insecure|placeholder|dummy)"
)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_FILLER = re.compile(
    r"p[a@]ss(w[o0]r?d|wd)?|secret|token|test(ing)?|fake|sample|demo|admin|root|user|guest|default|local|postgres"
    r"|mysql|redis|minio|super|strong|dev(elopment)?|foo|bar|key|api|oauth2?|base64|qwerty|0?12345?6?7?8?9?0?|123|abc(def?)?",
    re.IGNORECASE,
)


def labelled(text: str, least: Strength, *, source: bool) -> Iterator[str]:
    """The values of the settings that are named like secrets. In source code, only a string is a value."""
    for label in _LABEL.finditer(text.encode("ascii", "replace").lower().decode()):
        found = _VALUE.match(text, label.end())
        if not found:
            continue
        before = text[max(0, label.start() - 40) : label.start()]
        start = before[len(before.rstrip(_IN_NAMES)) :]
        name, value = start + text[label.start() : label.end()], found["quoted"] or found["bare"]
        if found["bare"] and source and not before.endswith(";"):  # As in a connection string.
            continue
        # define('DB_PASSWORD', '...') sets one, and so does a line of .yarnrc. Most such pairs do not.
        if (found["loose"] and not (name.isupper() or name.startswith("_auth"))) or _NOT_SECRET.search(name):
            continue
        value = value.removeprefix("Bearer ").removeprefix("Basic ")
        if _PASSWORD.search(name):
            needed = least
        elif _OTHER_SECRET.search(name):
            needed = least if least < Strength.LIKELY or switches(value) >= 3 else Strength.RANDOM
        elif name.endswith("_KEY"):
            needed = Strength.RANDOM
        else:
            continue
        if strength(value) >= needed:
            yield value


def in_urls(text: str, least: Strength | None) -> Iterator[str]:
    """The passwords in URLs. One for a host on the internet needs to look less real than `least` to count."""
    for password, host in _URL.findall(text):
        for_real_host = min(least, Strength.WORDS) if least else Strength.LIKELY
        needed = least if _NO_REAL_HOST.fullmatch(host) else for_real_host
        if needed and strength(unquote(password)) >= needed:
            yield password


def model_keys(text: str) -> Iterator[str]:
    return (key for key in _MODEL_KEY.findall(text) if strength(key) == Strength.RANDOM)


def strength(value: str) -> Strength:
    if _REFERENCE.search(value) and not (looks_random(value) and not re.search(r"[${}()\[\]]|x{5}|\.{3}", value)):
        return Strength.NONE
    rest = _FILLER.sub("", value).strip("-_.!, ")
    if len(rest) < 4 or _OTHER_THING.search(value):
        return Strength.LITERAL
    if re.search(r"\s", value) or not value.isascii():
        return Strength.WORDS
    if looks_random(rest):
        return Strength.RANDOM
    mixed = len(rest) >= 6 and re.search(r"[0-9!@#%^&*]", rest) and re.search(r"[A-Za-z]", rest)
    jumbled = len(rest) >= 10 and rest.isalpha() and len(_WORD.findall(rest)) > len(rest) / 3.5
    phrase = len(value) >= 20 and rest == value and value.islower()
    return Strength.LIKELY if mixed or jumbled or phrase else Strength.WORDS
