"""Scanning blobs for secrets, and remembering the answers so that only new content costs anything."""

import hashlib
import json
from collections.abc import Collection, Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from patchlab.records.storage import replacing
from patchlab.workspace.secret_content import Finding, Origin, line_of, secrets_in, texts
from patchlab.workspace.store import Store

_MAX_CACHED = 100_000


class Suspect(NamedTuple):
    path: str
    oid: str
    origin: Origin
    known: str | None = None  # A blob whose secrets do not count, such as the committed version.


def holding_secrets(store: Store, suspects: Collection[Suspect]) -> dict[str, str]:
    """The paths of those that hold a secret, each with the line and the kind of one."""
    if not suspects:
        return {}
    cache, rules = store.context.state_subfolder("cache") / "index-of-scans", rules_version()
    answers: dict[str, str] = {}
    with suppress(OSError, ValueError, TypeError):  # It is only a cache.
        answers = dict(json.loads(cache.read_bytes()))
    keys = {one: hashlib.sha256(ascii((rules, *one)).encode()).hexdigest()[:32] for one in suspects}
    if new := [one for one, key in keys.items() if key not in answers]:
        for one, pieces in zip(new, store.contents([one.oid for one in new]), strict=True):
            answers[keys[one]] = _describe(store, one, secrets_in(store.context, one.path, pieces, one.origin))
        with suppress(OSError), replacing(cache) as file:
            file.write(json.dumps(list(answers.items())[-_MAX_CACHED:]).encode())
    return {one.path: answers[key] for one, key in keys.items() if answers[key]}


def _describe(store: Store, suspect: Suspect, findings: Iterator[Finding]) -> str:
    if suspect.known:
        every = list(findings)
        new = missing_from(store, suspect.known, {one.value for one in every})
        findings = (one for one in every if one.value in new)
    if not (first := next(findings, None)):
        return ""
    (line,) = (line_of(first.value, texts(pieces)) for pieces in store.contents([suspect.oid]))
    return f"line {line}: {first.kind}"


def missing_from(store: Store, oid: str, values: set[str]) -> set[str]:
    for pieces in store.contents([oid] if values else []):
        for text in texts(pieces):
            values = {value for value in values if value not in text}
    return values


def rules_version() -> list[int]:
    """It changes whenever Patchlab or the scanner is installed anew, and needs neither to be imported."""
    here, scanner = Path(__file__).parent, find_spec("kingfisher_sdk")
    files = [*sorted(here.glob("secret_*.py")), here / "scanner.py"]
    return [
        path.stat().st_mtime_ns for path in (*files, *([Path(scanner.origin)] if scanner and scanner.origin else []))
    ]
