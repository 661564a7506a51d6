"""Judging whether a setting or a file of the user's set-up holds a secret. In doubt, it does."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from patchlab.context import Context
from patchlab.evidence.redaction import SECRET_NAME
from patchlab.records.storage import replacing
from patchlab.tools.user_setup.documents import Place, walk
from patchlab.workspace.secret_content import Origin, secrets_in, texts
from patchlab.workspace.secret_names import has_secret_name
from patchlab.workspace.secret_scans import rules_version
from patchlab.workspace.secret_strength import Strength, strength
from patchlab.workspace.secret_values import is_password, needed_for

_MOST_CACHED = 50_000
_TABLE_OF_SECRETS = re.compile(
    r"(?i)(.*[_-])?(headers?|secrets?|credentials?|tokens|(api_?)?keys|cookies?)|.*[a-z]Headers"
)
_OTHER_LABEL = re.compile(r"(?i)(.*[_-])?(key|cookie|dsn|webhook(_url)?|bearer|jwt)|.*(token|secret|api_?key)")
_CHECKSUM = re.compile(r"(?i).*(sha\d*|hash|commit|revision)|ref|version")
_REFERENCE = r"\$\{\w+(:-)?\}|\$[A-Z_][A-Z0-9_]*|\{env:\w+\}"
_NO_VALUE = re.compile(rf"(\w+ )?({_REFERENCE})|(?i:true|false|none|yes|no|on|off|auto|allow|deny|ask|)")
_RUN = re.compile(r"[A-Za-z0-9_+=-]{16,}")
_COMMIT = re.compile(r"(?i)(/(commits?|blob|tree)/|\bcommit `?)[0-9a-f]{7,40}\b")
_IN_URL = re.compile(
    r"(?i)(https?|wss?)://[^\s/@$]+@|[?&][\w-]*(key|token|secret|passw\w*|auth|sig|signature|code)=(?![$&{\s]|$)"
)


class Secrets:
    """Use it in a `with` block, which saves the scanner's answers for the next start."""

    def __init__(self, context: Context) -> None:
        self._context, self._rules = context, ascii(rules_version()).encode()
        self._cache = context.state_subfolder("cache") / "scans-of-set-ups"
        self._answers: dict[str, bool] = {}
        with suppress(OSError, ValueError, TypeError):  # It is only a cache.
            self._answers = dict(json.loads(self._cache.read_bytes()))
        self._cached = len(self._answers)
        self._known: set[str] = set()
        for name, value in context.environment.items():
            if SECRET_NAME.search(name):
                self.learn(value)

    def __enter__(self) -> "Secrets":
        return self

    def __exit__(self, *_details: object) -> None:
        if len(self._answers) > self._cached:
            with suppress(OSError), replacing(self._cache) as file:
                file.write(json.dumps([*self._answers.items()][-_MOST_CACHED:]).encode())

    def learn(self, secret: str) -> None:
        """It is then found wherever it is repeated, whatever it is called there."""
        if len(value := secret.strip().rpartition(" ")[2]) >= 8 and strength(value) >= Strength.LIKELY:
            self._known.add(value)

    def learn_from(self, document: Any) -> None:
        for place, value in walk(document):
            if isinstance(value, str) and _is_labelled(place, value):
                self.learn(value)

    def in_name(self, name: str) -> bool:
        return self._is_known(name) or _has_random_part(name) or bool(_IN_URL.search(name))

    def in_value(self, place: Place, value: Any) -> bool:
        """Anywhere in it. `place` gives the labels that it lies under."""
        for at, one in walk(value, place):
            if len(at) > len(place) and self.in_name(at[-1]):
                return True
            if isinstance(one, list | dict):
                if any(self._scan("settings", line.encode(errors="replace")) for line in _command_lines(one)):
                    return True
            elif one is not None and (_is_labelled(at, str(one)) or self._in_text(at, str(one))):
                return True
        return False

    def in_file(self, name: str, content: bytes, *, strictly: bool) -> bool:
        """Others' code is full of checksums and examples, so only the user's own files are judged `strictly`."""
        text = next(texts([content]))
        if has_secret_name(name) or self._is_known(text):
            return True
        if strictly and name.endswith(".md"):
            return self.in_name(_COMMIT.sub("", text)) or self._scan(name, content, is_prose=True)
        if strictly or (name.endswith(".json") and re.search(r'"(headers|env)"\s*:\s*\{', text) and '"mcp' in text):
            return _has_random_part(text) or bool(_IN_URL.search(text)) or self._scan(name, content)
        return self._scan(name, content, "overlooked" if name.endswith("mcp.json") else "local")

    def _in_text(self, place: Place, text: str) -> bool:
        if self._is_known(text):
            return True
        if place and _CHECKSUM.fullmatch(place[-1]) and re.fullmatch(r"(sha\d+:)?[0-9a-f]+", text):
            return False
        return self.in_name(text) or self._scan("settings", text.encode(errors="replace"))

    def _is_known(self, text: str) -> bool:
        return any(value in text for value in self._known)

    def _scan(self, name: str, content: bytes, origin: Origin = "overlooked", *, is_prose: bool = False) -> bool:
        key = hashlib.sha256(self._rules + ascii((name, origin, is_prose)).encode() + content).hexdigest()[:32]
        if key not in self._answers:
            self._context.cancellation.check()
            found = secrets_in(self._context, name, [content], origin)
            values = (one.value for one in found if not _NO_VALUE.fullmatch(one.value))
            self._answers[key] = any(not (is_prose and _is_mention(one)) for one in values)
        return self._answers[key]


def _is_labelled(place: Place, value: str) -> bool:
    names = [name for name in place if not name.isdigit()]
    if not names or _NO_VALUE.fullmatch(value):
        return False
    if re.fullmatch(r"\d{1,7}", value):  # Such as a budget of tokens.
        return is_password(names[-1])
    if any(map(_TABLE_OF_SECRETS.fullmatch, names[-2:])):
        return True
    if not re.fullmatch(r"[\w.-]+", name := names[-1]):  # A pattern of files, or a plugin's address.
        return False
    is_variable = name.isupper() and SECRET_NAME.search(name)
    return bool(is_variable or _OTHER_LABEL.fullmatch(name) or needed_for(name, value, Strength.LITERAL))


def _is_mention(value: str) -> bool:
    """Instructions say such things as `--token TOKEN`, or that a local database's password is `postgres`."""
    is_stock_word = len(value) < 16 and strength(value) <= Strength.LITERAL
    return is_stock_word or bool(re.fullmatch(r"[A-Z]{1,10}", value))


def _has_random_part(text: str) -> bool:
    return any(strength(run) == Strength.RANDOM for run in _RUN.findall(text))


def _command_lines(value: list[Any] | dict[str, Any]) -> Iterator[str]:
    """A flag and its value are apart in a list of arguments, and those may be apart from their program."""
    if isinstance(value, list):
        words = [one for one in value if isinstance(one, str)]
    else:
        words = [word for one in value.values() for word in (one if isinstance(one, list) else [one])]
    if any(isinstance(word, str) and word.startswith("-") for word in words):
        yield " ".join(word for word in words if isinstance(word, str))
