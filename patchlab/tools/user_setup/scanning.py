"""Choosing the files of one of the user's folders that may go into a sandbox."""

import os
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from patchlab.tools.user_setup.secrets import Secrets
from patchlab.workspace.secret_names import is_lock_file

HOLDS_SECRET = "it seems to hold a secret"
_MOST_FILES, _MOST_BYTES = 5000, 50 * 2**20
_PACKAGE_FOLDERS = frozenset({"node_modules", "site-packages"})
_MEDIA_ENDINGS = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".ico", ".svg", ".pdf", ".ttf", ".otf", ".woff", ".woff2")


def files_without_secrets(
    top: Path,
    shown: str,
    secrets: Secrets,
    leave_out: Callable[[str, str], None],
    *,
    strictly: bool,
    any_link: bool = False,
    skipped: Collection[Path] = (),
) -> dict[str, Path]:
    """By what follows `top` in their paths. Without `any_link`, a link may not lead out of it."""
    found, size, chosen = {}, 0, {}
    try:
        for rest, path in _files_in(top, None if any_link else lambda rest, why: leave_out(shown + rest, why)):
            if Path(f"{top}{rest}") not in skipped:
                found[rest], size = path, size + path.stat().st_size
            if len(found) > _MOST_FILES or size > _MOST_BYTES:
                leave_out(shown, f"it has over {_MOST_FILES:,} files or {_MOST_BYTES // 2**20} MiB")
                return {}
        for rest, path in found.items():
            content = path.read_bytes()
            is_own = strictly and not _is_generated(rest, path.name)
            # A link may give a harmless name to a file of secrets.
            if any(secrets.in_file(one, content, strictly=is_own) for one in {Path(f"{top}{rest}").name, path.name}):
                leave_out(shown + rest, HOLDS_SECRET)
            else:
                chosen[rest] = path
    except OSError as error:
        leave_out(shown, f"not all of it can be read ({error.strerror})")
    return chosen


def _is_generated(rest: str, name: str) -> bool:
    """Such files are full of checksums and other random text."""
    in_package = not _PACKAGE_FOLDERS.isdisjoint(rest.split("/"))
    return in_package or is_lock_file(name) or name.lower().endswith(_MEDIA_ENDINGS)


def _files_in(top: Path, refuse_link: Callable[[str, str], None] | None) -> Iterator[tuple[str, Path]]:
    root, waiting = Path(os.path.realpath(top)), [("", frozenset[Path]())]
    while waiting:
        rest, above = waiting.pop()
        path = Path(os.path.realpath(f"{top}{rest}"))
        if refuse_link and not path.is_relative_to(root):
            refuse_link(rest, "it is a link to something outside its plugin or skill")
        elif path.is_dir() and path not in above:
            inner = sorted(one.name for one in path.iterdir() if one.name not in (".git", "__pycache__"))
            waiting += [(f"{rest}/{one}", above | {path}) for one in inner]
        elif path.is_file():
            yield rest, path
