"""Reading tar streams that come from a sandbox. No name in them is trusted, and no link is ever made."""

import errno
import os
import tarfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

_MAX_DEPTH = 300  # Python makes, walks and removes folders by recursion.


def members(stream: IO[bytes]) -> Iterator[tuple[tarfile.TarInfo, IO[bytes] | None]]:
    """Each member, with its content if it is a regular file. A stream that is cut short just ends."""
    with (
        suppress(tarfile.TarError),
        tarfile.open(fileobj=stream, mode="r|", bufsize=2**16, ignore_zeros=True) as archive,
    ):
        for member in archive:
            yield member, archive.extractfile(member) if member.isreg() else None


def save_files(
    stream: IO[bytes], folder: Path, budget: float, rename: Callable[[str], str | None]
) -> tuple[set[str], set[str]]:
    """Write the regular files that fit in the budget, and to which `rename` gives a name.

    Returns the names that were saved, and those that could not be.
    """
    saved, skipped = set(), set()
    for member, content in members(stream):
        name = member.name.removeprefix("./")
        if member.isdir() or (new_name := rename(name)) is None:
            continue
        if content and member.size <= budget and (path := save_file(folder, new_name, pieces(content), member.mode)):
            os.utime(path, (0, min(max(member.mtime, 0), 2**32)))  # Tools find their latest conversation by it.
            budget -= member.size
            saved.add(name)
        else:
            skipped.add(name)
    return saved, skipped


def copy_archive(stream: IO[bytes], path: Path, budget: float) -> dict[str, bool]:
    """Copy the whole files, links and folders that fit in the budget. Says of each name whether it is a file."""
    copied: dict[str, bool] = {}
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file, tarfile.open(fileobj=file, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for member, content in members(stream):
            plain = tarfile.TarInfo(member.name.removeprefix("./"))
            plain.mode, plain.mtime = member.mode & 0o777, min(max(int(member.mtime), 0), 2**32)
            if content:
                plain.size = member.size
            elif member.issym() or member.isdir():
                plain.type, plain.linkname = member.type, member.linkname
            elif member.islnk() and (target := member.linkname.removeprefix("./")) in copied:
                plain.type, plain.linkname = member.type, target
            else:
                continue
            if plain.size > budget or not _is_plain(plain.name):
                continue
            start = archive.offset
            try:
                archive.addfile(plain, content)
            except tarfile.TarError:  # The stream was cut short.
                archive.offset = file.seek(start)
                file.truncate()
                break
            budget -= plain.size
            copied[plain.name] = bool(content)
    return copied


def saved_name(path: str) -> str:
    """Where a file lies in a session's `saved` folder, given its path from the sandbox's home."""
    return safe_name(path.removeprefix("workspace/") if path.startswith("workspace/") else f"home~/{path}")


def _is_plain(name: str) -> bool:
    return not any(part in ("", ".", "..") or "\0" in part for part in name.split("/"))


def safe_name(name: str) -> str:
    """Rename `.git` to `.git~`, or git run in that folder would obey the sandbox's configuration."""
    return "/".join(f"{part}~" if part.lower() == ".git" else part for part in name.split("/"))


def save_file(folder: Path, name: str, content: Iterable[bytes], mode: int) -> Path | None:
    """Write a file below a folder that holds no links, unless its name or its content is faulty."""
    if name.count("/") > _MAX_DEPTH or not _is_plain(name):
        return None
    path = folder / name
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            file.writelines(content)
    except (tarfile.TarError, OSError) as error:
        with suppress(OSError):
            path.unlink()
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        return None
    path.chmod(0o700 if mode & 0o100 else 0o600)
    return path


def pieces(content: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: content.read(2**20), b"")
