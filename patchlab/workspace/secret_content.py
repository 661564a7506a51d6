"""Which of a file's content counts as secret. That depends on its path, and on whether anyone chose to commit it."""

import codecs
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Literal

from patchlab.workspace import secret_names as names
from patchlab.workspace.scanner import scan
from patchlab.workspace.secret_values import Strength, in_urls, labelled, model_keys

# `overlooked` is a local edit that git was told not to show.
Origin = Literal["committed", "local", "overlooked"]

# Certificates and Keynote files end this way too, so the content decides.
_KEY_FILE = (".pem", ".key", ".p8", ".asc")
_KEY_START = r"(-----BEGIN [A-Z0-9 ]*PRIVATE KEY|PuTTY-User-Key-File-\d:)"
KEY_BYTES = 32_768
_OVERLAP = 8192


def secrets_in(path: str, pieces: Iterable[bytes], origin: Origin) -> Iterator[str]:
    """Each secret as it is written. The quick rules come first, for a caller that needs only one."""
    parts = texts(pieces)
    start = next(parts, "")
    committed, example = origin == "committed", names.is_test_or_example(path)
    made_up = names.is_fixture(path) or (committed and names.is_for_development(path))
    if is_key(path, start) or (names.is_store(path) and not made_up):
        yield from filter(None, [start.strip()])
    if least := _least_strength(path, origin):
        yield from labelled(start, least, source=names.is_source(path))
    if least or not committed:
        yield from in_urls(start, least)
    if not committed and not example:
        yield from model_keys(start)
    # The rest of a binary file is not worth reading.
    for text in itertools.chain([start], () if "\0" in start else parts):
        found = scan(path, text, doubtful=not (committed or example), private_keys=not example)
        yield from (secret for secret in found if not _is_illustration(secret))


def _is_illustration(secret: str) -> bool:
    if secret.startswith("{"):  # Some rules know a credential by its fields alone.
        return "PRIVATE KEY" not in secret and not any(labelled(secret, Strength.LIKELY, source=False))
    return "EXAMPLE" in secret


def _least_strength(path: str, origin: Origin) -> Strength | None:
    """How real a password has to look. None where passwords are expected to be made up."""
    if names.may_hold_login(path) or origin == "overlooked":
        return Strength.LITERAL
    if origin == "committed":
        # Rails has its users commit the keys for tests in secrets.yml.
        private = names.is_private_settings(path) and not path.endswith("config/secrets.yml")
        return Strength.RANDOM if private and not names.is_for_development(path) else None
    if names.is_private_settings(path) or names.is_store(path):
        return Strength.RANDOM if names.is_fixture(path) else Strength.WORDS
    if names.is_template(path) and not names.is_source(path):
        return Strength.RANDOM
    return None if names.is_test_or_example(path) or names.is_lock_file(path) else Strength.LIKELY


def is_key(path: str, text: str) -> bool:
    if path.lower().endswith(_KEY_FILE):
        return bool(re.search(_KEY_START, text[:KEY_BYTES]))
    # Source code that merely mentions a key is no secret; a cloud service account's JSON is.
    return bool(re.match(r'(?s)\s*(\{.*"private_key"\s*:\s*")?' + _KEY_START, text[:KEY_BYTES]))


def texts(pieces: Iterable[bytes]) -> Iterator[str]:
    """A file as text with plain line endings, in parts that overlap so that no secret is cut in two."""
    decoder, tail = None, ""
    for piece in pieces:
        decoder = decoder or codecs.getincrementaldecoder(_encoding(piece))("replace")
        text = (tail + decoder.decode(piece)).replace("\r\n", "\n")
        yield text
        tail = text[-_OVERLAP:]


def _encoding(start: bytes) -> str:
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if re.match(rb"([\t\n\r -~]\0){8}", start):
        return "utf-16-le"
    return "utf-16-be" if re.match(rb"(\0[\t\n\r -~]){8}", start) else "utf-8-sig"
