"""Which of a file's content counts as secret. That depends on its path, and on whether anyone chose to commit it."""

import codecs
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from patchlab.context import Context
from patchlab.workspace import secret_names as names
from patchlab.workspace.scanner import scan
from patchlab.workspace.secret_strength import Strength, is_caption
from patchlab.workspace.secret_values import in_commands, in_urls, labelled, model_keys

# `overlooked` is a local edit that git was told not to show.
Origin = Literal["committed", "local", "overlooked"]

# Certificates and Keynote files end this way too, so the content decides.
_KEY_FILE = (".pem", ".key", ".p8", ".asc")
_KEY_START = r"(-----BEGIN [A-Z0-9 ]*PRIVATE KEY|PuTTY-User-Key-File-\d:)"
# A key that could be used begins as DER, OpenSSH or PGP has it, and has nothing left out.
_WHOLE_KEY = re.compile(
    r"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?:\\[nr]|[\s\"'+,>#]){0,80}+"
    r"(?:Proc-Type|Version|Comment|(?:M[C-I]|b3Bl|[lx][A-Za-z])[\w+/]{40})(?:(?!-----|\.\.\.)[\s\S]){0,16000}+-----END"
)
_COOKIES = re.compile(r"# (Netscape )?HTTP Cookie File")
# Composer, Poetry and Podman keep logins in a file named auth. So do many projects the captions of a form.
_AUTH_FILE = re.compile(r"(?i)(.*/)?auth\.(json|toml)")
_AUTH_SECTION = re.compile(r'http-basic|(github|gitlab|bitbucket)-(oauth|token)|pypi-token|"(auths|bearer)"\s*:\s*\{')
KEY_BYTES = 32_768
_OVERLAP = 8192

PRIVATE_KEY = "a private key"


class Finding(NamedTuple):
    kind: str
    value: str  # As it is written.


def secrets_in(context: Context, path: str, pieces: Iterable[bytes], origin: Origin) -> Iterator[Finding]:
    """The quick rules come first, for a caller that needs only one."""
    parts = texts(pieces)
    start = next(parts, "")
    yield from plain_secrets_in(path, start, origin)
    committed, example = origin == "committed", names.is_test_or_example(path)
    # The rest of a binary file is not worth reading.
    for text in itertools.chain([start], () if "\0" in start else parts):
        if not committed:
            yield from (Finding(PRIVATE_KEY, key) for key in _WHOLE_KEY.findall(text))
        for secret in scan(
            context, path, text, doubtful=not (committed or names.is_test(path)), private_keys=not example
        ):
            if not _is_illustration(secret):
                yield Finding(PRIVATE_KEY if "PRIVATE KEY" in secret else "a provider's key or token", secret)


def sure_secrets(context: Context, text: str) -> Iterator[str]:
    """The providers' keys and tokens in prose, such as a commit's message."""
    return (secret for secret in scan(context, "", text, doubtful=False) if not _is_illustration(secret))


def plain_secrets_in(path: str, text: str, origin: Origin) -> Iterator[Finding]:
    """Those that can be found without the scanner."""
    committed, example = origin == "committed", names.is_test_or_example(path)
    made_up = names.is_fixture(path) or (committed and names.is_for_development(path))
    if is_key(path, text):
        yield Finding(PRIVATE_KEY, text.strip())
    elif text.strip() and not made_up and (names.is_store(path) or _COOKIES.match(text)):
        yield Finding("stored credentials", text.strip())
    if least := _least_strength(path, origin):
        values = labelled(
            text, least, source=names.is_source(path), test=names.is_test(path) and least > Strength.WORDS
        )
        if _AUTH_FILE.fullmatch(path) and not _AUTH_SECTION.search(text):
            values = (value for value in values if not is_caption(value))
        yield from (Finding("a value that is labelled as a password or key", value) for value in values)
        yield from (Finding("a password in a command or a login", value) for value in in_commands(text, least))
    if least or not committed:
        lenient = example and (least is None or least > Strength.WORDS)
        yield from (Finding("a password in a URL", value) for value in in_urls(text, least, example=lenient))
    if not committed and not made_up:
        yield from (Finding("a provider's key or token", value) for value in model_keys(text))


def line_of(value: str, parts: Iterable[str]) -> int:
    """Where a value first begins, in what `texts` gave."""
    line = 1
    for text in parts:
        if (place := text.find(value)) >= 0:
            return line + text.count("\n", 0, place)
        line += text[:-_OVERLAP].count("\n")
    return 1


def _is_illustration(secret: str) -> bool:
    if secret.startswith("{"):  # Some rules know a credential by its fields alone.
        return "PRIVATE KEY" not in secret and not any(labelled(secret, Strength.LIKELY, source=False))
    return "EXAMPLE" in secret or ".eyJzdWIiOiIxMjM0NTY3ODkwI" in secret  # The JWT that every tutorial shows.


def _least_strength(path: str, origin: Origin) -> Strength | None:
    """How real a password has to look. None where none is sought."""
    if names.may_hold_login(path) or origin == "overlooked":
        return Strength.LITERAL
    if origin == "committed":
        # Rails has its users commit the keys for tests in secrets.yml.
        private = names.is_private_settings(path) and not path.endswith("config/secrets.yml")
        return Strength.RANDOM if private and not names.is_for_development(path) else None
    if names.is_private_settings(path) or names.is_store(path):
        return Strength.RANDOM if names.is_fixture(path) else Strength.WORDS
    if names.is_lock_file(path):
        return None
    made_up = names.is_test_or_example(path) or (names.is_template(path) and not names.is_source(path))
    return Strength.JUMBLED if made_up or names.is_translation(path) else Strength.LIKELY


def key_line(text: str) -> int:
    return text.count("\n", 0, found.start()) + 1 if (found := re.search(_KEY_START, text)) else 1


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
