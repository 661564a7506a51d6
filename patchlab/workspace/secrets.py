"""Recognising the files that hold secrets."""

import os
import re
from collections.abc import Collection, Mapping

from patchlab.workspace.git import joined
from patchlab.workspace.host import Host
from patchlab.workspace.store import Store

_SECRET_NAME = re.compile(
    r"\.env|\.env\..*(?<!\.example)(?<!\.sample)(?<!\.template)|[._]netrc"
    r"|id_(rsa|dsa|ecdsa|ed25519)(_sk)?|.*\.(p12|pfx|ppk)",
    re.IGNORECASE | re.DOTALL,
)
# Certificates and Keynote files end this way too, so the content decides.
_KEY_FILE = (".pem", ".key", ".p8", ".asc")
# Tracked files are opened only if their names hint at a key: opening all would cost what the repository does.
_HINTS = "env netrc key id_ _rsa _dsa ecdsa ed25519 ssh .p12 .pfx .ppk .pem .p8 .asc credential account"
_KEY_START = rb"-----BEGIN [A-Z0-9 ]*PRIVATE KEY"
_READ_BYTES = 32_768


def has_secret_name(path: str) -> bool:
    return bool(_SECRET_NAME.fullmatch(path.rpartition("/")[2]))


def find_secrets(host: Host, paths: Collection[str], untracked: Collection[str]) -> set[str]:
    suspects = _with_hint(list(paths)) | {path for path in untracked if path in paths}
    found = {path for path in suspects if has_secret_name(path) or _holds_key(os.path.join(host.root, path))}
    return found | _decrypted(host, paths)


def stored_secrets(store: Store, files: Mapping[str, str]) -> set[str]:
    """The secrets among a commit's files, which are given as path to object id."""
    suspects = sorted(_with_hint(list(files)))
    contents = zip(suspects, store.contents([files[path] for path in suspects]), strict=True)
    return {
        path for path, pieces in contents if has_secret_name(path) or _is_key(path, next(pieces, b"")[:_READ_BYTES])
    }


def _with_hint(paths: list[str]) -> set[str]:
    """One search of all the names together takes a fraction of the time of one search for each."""
    names = [path[path.rfind("/") + 1 :] for path in paths]
    text = "\0".join(dict.fromkeys(names)).lower()
    hinted = set()
    for hint in _HINTS.split():
        for match in re.finditer(re.escape(hint) + "[^\0]*", text):
            hinted.add(text[text.rfind("\0", 0, match.start()) + 1 : match.end()])
    return {path for path, name in zip(paths, names, strict=True) if name.lower() in hinted}


def _holds_key(path: str) -> bool:
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            start = file.read(_READ_BYTES) or b""
    except OSError:
        return False
    return _is_key(path, start)


def _is_key(path: str, start: bytes) -> bool:
    if path.lower().endswith(_KEY_FILE):
        return bool(re.search(_KEY_START, start))
    # Source code that merely mentions a key is no secret; a cloud service account's JSON is.
    return bool(re.match(rb'(?s)(\xef\xbb\xbf)?\s*(\{.*"private_key":\s*")?' + _KEY_START, start))


def _decrypted(host: Host, paths: Collection[str]) -> set[str]:
    if not any(name.startswith("filter.git-crypt") for name in host.configuration):
        return set()
    fields = host.git.fields("check-attr", "-z", "--stdin", "filter", stdin=joined(paths))
    return {path for path, value in zip(fields[::3], fields[2::3], strict=True) if value.startswith("git-crypt")}
