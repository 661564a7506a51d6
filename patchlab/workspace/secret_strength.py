"""How much a value looks like a real secret."""

import enum
import re

from patchlab.workspace.scanner import looks_random, switches


class Strength(enum.IntEnum):
    NONE = 0  # A reference to a secret, or a blank to fill in.
    LITERAL = 1  # Such as "postgres".
    WORDS = 2
    LIKELY = 3  # As a person would choose a password.
    JUMBLED = 4  # As a program would, but too short to be sure.
    RANDOM = 5


_REFERENCE = re.compile(
    r"^[$%]\(?[A-Za-z_]+\w*[%)]?$|\$[{(]|\{\{|#\{|%[(s]|^[<{\[(!*&|>=]\W*$|^[<{\[].*[>}\]],?$|^[\w.]+[(\[](.*[)\]],?)?$"
    r"|^[!*&][a-z_]+$|^(true|false|null|none|nil|yes|no|~),?$|^\W+$|x{5}|\*{3}|\.{3}"
    r"|your[-_ ]|change[-_ ]?(me|this|it)|replace[-_ ]?me",
    re.IGNORECASE,
)
_NOT_A_SECRET = re.compile(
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
# What is said about a password: in a form, a rule of validation, or a message.
_WORDING = re.compile(
    r"min(imum)?|max(imum)?|char(acter)?s?|len(gth)?|digits?|letters?|numbers?|symbols?|upper|lower|case|least|most"
    r"|required?|optional|nullable|string|text|(in)?valid|confirm(ed|ation)?|between|must|too|short|long|weak|match"
    r"|error|field|input|label|hint|help|form|enter|reset|forgot|wrong|new|old|current|bcrypt|hash|sha|utf"
    r"|at|to|or|of|be|id|plus|more|\d{1,3}(?!\d)|[-_.,:|+!= ]",
    re.IGNORECASE,
)


def strength(value: str) -> Strength:
    if _REFERENCE.search(value) and not (looks_random(value) and not re.search(r"[${}()\[\]]|x{5}|\.{3}", value)):
        return Strength.NONE
    rest = _FILLER.sub("", value).strip("-_.!, ")
    if len(rest) < 4 or _NOT_A_SECRET.search(value):
        return Strength.LITERAL
    if re.search(r"\s", value) or not value.isascii() or not _WORDING.sub("", rest):
        return Strength.WORDS
    if looks_random(rest):
        return Strength.LIKELY if _is_wordy(rest) else Strength.RANDOM
    both_cases = rest not in (rest.lower(), rest.upper())
    if len(rest) >= 12 and both_cases and switches(re.sub(r"[!@#$%^&*]", "0", rest)) >= 4 and not _is_wordy(rest):
        return Strength.JUMBLED
    mixed = len(rest) >= 6 and re.search(r"[0-9!@#%^&*]", rest) and re.search(r"[A-Za-z]", rest)
    jumbled = len(rest) >= 10 and rest.isalpha() and len(_WORD.findall(rest)) > len(rest) / 3.5
    phrase = len(value) >= 20 and rest == value and value.islower()
    return Strength.LIKELY if mixed or jumbled or phrase else Strength.WORDS


def is_caption(value: str) -> bool:
    """Such as "Password", "Mot de passe" or "Senha"."""
    return strength(value) <= Strength.WORDS and not re.fullmatch(r"(?!password$)[a-z0-9][!-~]*", value)


def _is_wordy(value: str) -> bool:
    words = _WORD.findall(value)
    return len(re.findall(r"\d+", value)) <= 2 and sum(map(len, words)) >= 3.5 * len(words)
