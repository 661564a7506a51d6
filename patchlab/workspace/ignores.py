"""A host's ignore rules, frozen and rewritten for the workspace's paths."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from patchlab.records.lab import Mount
from patchlab.workspace.host import Host
from patchlab.workspace.paths import ancestors, below, join


def frozen_rules(host: Host, mounts: Sequence[Mount], ignore_files: Collection[str]) -> list[str]:
    """Lines for one exclude file at the workspace's root, weakest first, as git ranks them."""
    general = [*_read(_global_file(host)), *_read(host.common_folder / "info" / "exclude")]
    rules: list[str] = []
    for mount in mounts:
        if mount.at:
            # A submodule does not heed the rules of its parent.
            rules += [f"!{literal(mount.at)}", f"!{literal(mount.at)}/**"]
        rules += moved_rules(general, mount.prefix, mount.at)
        for folder in reversed([*ancestors(mount.prefix), ""] if mount.prefix else []):
            rules += moved_rules(_read_in_tree(host, folder), below(mount.prefix, folder) or "", mount.at)
        for folder in sorted((path.rpartition("/")[0] for path in ignore_files), key=len):
            if (inner := below(folder, mount.prefix)) is not None:
                rules += moved_rules(_read_in_tree(host, folder), "", join(mount.at, inner))
    return rules


def outside_rules(folders: Collection[str]) -> list[str]:
    """Lines that ignore everything but these folders. They must come before those of `frozen_rules`."""
    if "" in folders:
        return []
    above = sorted({parent for folder in folders for parent in ancestors(folder)})
    return ["/*", *(f"{literal(parent)}/*" for parent in above), *(f"!{literal(p)}/" for p in (*above, *folders))]


def literal(path: str) -> str:
    """The rule that matches this one path."""
    return "/" + re.sub(r"[\n\r]", "?", re.sub(r"([\\*?\[ ])", r"\\\1", path)) if path else ""


def moved_rules(rules: Iterable[str], subfolder: str, destination: str) -> Iterator[str]:
    """What a folder's rules say about its subfolder `subfolder`, once that lies at `destination`."""
    for rule in rules:
        sign, pattern = ("!", rule[1:]) if rule.startswith("!") else ("", rule)
        ending = "/" if pattern.endswith("/") else ""
        pattern = pattern.removesuffix("/")
        steps = pattern.removeprefix("/").split("/") if "/" in pattern else ["**", pattern]
        for rest in _remainders(tuple(steps), tuple(subfolder.split("/")) if subfolder else ()):
            if all(rest):
                yield f"{sign}{literal(destination)}/{'/'.join(rest)}{ending}"


def _remainders(steps: tuple[str, ...], folders: tuple[str, ...]) -> list[tuple[str, ...]]:
    """Every part of a pattern that can be left over after it has matched these folders."""
    positions = {0}
    for folder in folders:
        reached = set()
        for position in positions:
            while position < len(steps) and steps[position] == "**":
                reached.add(position)
                position += 1
            if position < len(steps) and fnmatchcase(folder, _as_fnmatch(steps[position])):
                reached.add(position + 1)
        positions = reached
    return [steps[position:] for position in sorted(positions) if position < len(steps)]


def _as_fnmatch(step: str) -> str:
    return re.sub(r"\\(.)|\[\^", lambda match: f"[{match[1]}]" if match[1] else "[!", step)


def _read_in_tree(host: Host, folder: str) -> list[str]:
    path = host.root / folder / ".gitignore"
    return [] if path.is_symlink() else _read(path)  # Git does not follow these links either.


def _read(path: Path) -> list[str]:
    text = path.read_bytes().decode("utf-8-sig", "surrogateescape") if path.is_file() else ""
    trimmed = (re.sub(r"(?<!\\) +$", "", line.removesuffix("\r")) for line in text.split("\n"))
    return [line for line in trimmed if line and not line.startswith("#")]


def _global_file(host: Host) -> Path:
    if named := host.configuration.get("core.excludesfile"):
        return host.context.path(named, host.root)
    return host.context.config_home / "git" / "ignore"
