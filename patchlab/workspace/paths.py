"""Paths inside git trees: relative, with slashes, and "" for the root."""

from collections.abc import Callable, Collection, Iterable, Iterator

from patchlab.errors import UsageError


def join(*parts: str) -> str:
    return "/".join(part for part in parts if part)


def below(path: str, folder: str) -> str | None:
    """`path` relative to `folder`: "" if they are the same, None if it lies elsewhere."""
    if not folder or path == folder:
        return path[len(folder) :]
    return path[len(folder) + 1 :] if path.startswith(folder + "/") else None


def ancestors(path: str) -> Iterator[str]:
    """The folders above a path, nearest first, without the root."""
    while path := path.rpartition("/")[0]:
        yield path


def collides_with(paths: Collection[str]) -> Callable[[str], bool]:
    """A test for whether a file would lie on one of the paths, under one, or in place of a folder of one."""
    folders = {folder for path in paths for folder in ancestors(path)}
    return lambda path: path in paths or path in folders or any(above in paths for above in ancestors(path))


def matcher(globs: Iterable[str]) -> Callable[[str], bool]:
    """A test for globs in the syntax of .gitignore."""
    import pathspec

    try:
        return pathspec.GitIgnoreSpec.from_lines(glob.removeprefix("./") for glob in globs).match_file
    except ValueError as error:
        raise UsageError(f"{error}.", "Globs follow the syntax of .gitignore.") from error
