"""The pieces, of at most a line, that would give away the secrets in a file or a variable."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from patchlab.context import Context
from patchlab.workspace import secret_names as names
from patchlab.workspace.scanner import switches
from patchlab.workspace.secret_content import Finding, plain_secrets_in, secrets_in, texts
from patchlab.workspace.secret_strength import Strength, strength
from patchlab.workspace.secret_values import is_password, needed_for
from patchlab.workspace.store import HASHINGS, blob_id

_MIN_LENGTH = 6
_MAX_READ = 2**20
_DEPENDENCIES = {".git", "node_modules", "site-packages", "vendor", "__pycache__"}


def of_file(context: Context, path: str, content: bytes) -> set[str]:
    values = _parts(path, secrets_in(context, path, [content], "overlooked"))
    if names.has_secret_name(path) or names.is_private_settings(path):
        values |= _unlabelled(path, next(texts([content])))
    return values


def of_variables(variables: Mapping[str, str]) -> set[str]:
    values = set()
    for name, value in variables.items():
        values |= _parts("", plain_secrets_in("", value, "local"))
        if len(value) >= _MIN_LENGTH and "\n" not in value.strip() and _is_secret(name, value.strip()):
            values.add(value.strip())
    # A program that prints its variables may escape them.
    return {form for value in values for form in (value, json.dumps(value)[1:-1], quote(os.fsencode(value), safe=""))}


def of_credentials(source: Path) -> set[str]:
    """For a file or folder that a tool logs in with. Each file's object id is among them, to know a whole copy by."""
    values = set()
    for path, content in _files(source):
        text = next(texts([content]))
        found = _parts(path, plain_secrets_in(path, text, "overlooked")) | _unlabelled(path, text)
        values |= found | ({blob_id(content, hashing) for hashing in HASHINGS} if found or source.is_file() else set())
    return values


def of_copy(context: Context, source: Path) -> set[str]:
    """As `of_credentials`, for --copy, whose files need not be secrets."""
    values, alone = set(), source.is_file()
    for path, content in _files(source):
        by_name = names.has_secret_name(path) or names.is_store(path)
        if alone or by_name or names.is_private_settings(path) or names.may_hold_login(path):
            found = of_file(context, path, content)
        else:
            found = set() if b"\0\0" in content else _parts(path, secrets_in(context, path, [content], "local"))
        values |= found | ({blob_id(content, hashing) for hashing in HASHINGS} if found or by_name else set())
    return values


def _is_secret(name: str, value: str) -> bool:
    real = strength(value)
    if real == Strength.NONE and switches(value) >= 3:  # A variable's value is never a reference to another.
        real = Strength.LIKELY
    if needed := needed_for(name, value, Strength.WORDS):
        # A local server takes any word for a key.
        return real >= (needed if is_password(name) else Strength.LIKELY)
    return real == Strength.RANDOM and not re.fullmatch(r"[0-9a-fA-F-]+", value)  # That may be a commit's id.


def _parts(path: str, findings: Iterable[Finding]) -> set[str]:
    values: set[str] = set()
    for _, secret in findings:
        if re.search(r"\n|\\n", secret) or names.is_store(path):  # A whole key or file, of which a part may be copied.
            values.update(word for word in _words(secret) if strength(word) >= Strength.LIKELY and len(word) >= 8)
            values.update(re.findall(r"(?m):([^:\s]+)$", secret) if "pgpass" in path else [])
        elif strength(secret) >= Strength.WORDS:
            values.add(secret)
    return {value for value in values if len(value) >= _MIN_LENGTH}


def _unlabelled(path: str, text: str) -> set[str]:
    values = {word for word in _words(text) if len(word) >= 16 and strength(word) == Strength.RANDOM}
    return values.union(re.findall(r"\bpassword[ \t]+([^\s=:]\S{5,})", text) if path.endswith("netrc") else [])


def _words(text: str) -> list[str]:
    return re.findall(r"[\w+/~!#$%^&*-]+", text.replace("\\n", "\n"), re.ASCII)


def _files(source: Path) -> Iterator[tuple[str, bytes]]:
    """Each file's first MiB, with only as much of its path as shows what kind of file it is."""
    top = source.parent.parent if source.parent.name.startswith(".") else source.parent
    paths = [source]
    for folder, folders, files in os.walk(source):
        folders[:] = [name for name in folders if name not in _DEPENDENCIES]
        paths += [path for name in files if not (path := Path(folder, name)).is_symlink()]
    for path in filter(os.path.isfile, paths):
        with suppress(OSError), path.open("rb") as file:  # Copying it will report the error.
            if content := file.read(_MAX_READ):
                yield path.relative_to(top).as_posix(), content
