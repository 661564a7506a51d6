"""The scripts and plugins that come along, and what the host's paths become in a sandbox."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from patchlab.context import Context
from patchlab.tools.manifest import Manifest
from patchlab.tools.user_setup.secrets import Secrets

HOLDS_SECRET = "it seems to hold a secret"
_MOST_FILES, _MOST_BYTES = 5000, 50 * 2**20
_SCRIPT_ENDINGS = (".sh", ".bash", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb")
_PATH = re.compile(r"""(?P<output>>\s*["']?)?(?<![\w./:}$*~-])(?P<path>(?:~/|/\w|[A-Z]:\\)[^\s"'`;|&<>(),]*)""")
_IN_EVERY_IMAGE = re.compile(r"/(usr/)?s?bin/|/(dev|proc|etc|tmp)(/|$)")
_ONLY_ON_HOSTS = re.compile(r"/(Users|home|opt|mnt|nix|snap|Applications|Library|System|Volumes)/|[A-Z]:")
_HOME_SPELLINGS = ("~", "$HOME", "${HOME}")


def expand(context: Context, pattern: str) -> list[str]:
    """The paths from the home that exist and match one of a manifest's."""
    relative = pattern.removeprefix("~/")
    if "*" not in relative:
        return [relative] if os.path.lexists(context.home / relative) else []
    return sorted(str(path.relative_to(context.home)) for path in context.home.glob(relative))


class Files:
    def __init__(
        self,
        context: Context,
        manifest: Manifest,
        sources: Mapping[Path, str],
        secrets: Secrets,
        leave_out: Callable[[str, str], None],
    ) -> None:
        """`sources` gives each source's path from the sandbox's home."""
        self._context, self._manifest, self._secrets, self._leave_out = context, manifest, secrets, leave_out
        self.chosen: dict[str, Path] = {}  # By path from the home.
        setup = manifest.user_setup
        self._settings = {
            name for one in setup.settings for path in (one.path, *one.also) for name in expand(context, path)
        }
        self._homes = [*filter(None, {str(one).rstrip("/") for one in (context.home, context.home.resolve())})]
        self._sources = {str(path): f"{manifest.home}/{place}" for path, place in sources.items()}
        for path, place in sources.items():
            if (home := context.home.resolve()) in path.parents:
                self._sources |= {f"{one}/{path.relative_to(home)}": f"{one}/{place}" for one in _HOME_SPELLINGS}
        for patterns, own in ((setup.scripts, True), (setup.plugins, False)):
            for top in (name for pattern in patterns for name in expand(context, pattern)):
                self._add(top, own=own)

    def translate(self, text: str) -> str:
        return _with_prefixes(text, dict.fromkeys(self._homes, self._manifest.home) | self._sources)

    def missing_path(self, text: str) -> str | None:
        """A path in the text that the sandbox will not have. A script in the tool's own folder is brought along."""
        text = re.sub(r'(\$\{?\w+\}?)"', r"\1", text).replace("file://", "")
        homes = dict.fromkeys((*self._homes, *_HOME_SPELLINGS), "~")
        for found in _PATH.finditer(_with_prefixes(text, homes | dict.fromkeys(self._sources, "."))):
            if (path := found["path"]).startswith("~/"):
                if not (self._has(name := os.path.normpath(path[2:])) or self._can_have(name, bool(found["output"]))):
                    return path
            elif not _IN_EVERY_IMAGE.match(path) and (_ONLY_ON_HOSTS.match(path) or os.path.lexists(path)):
                return path
        return None

    def _has(self, name: str) -> bool:
        name = re.sub(r"/[^/]*[*$].*", "", name)
        personal = (one.container.removeprefix("~/") for one in self._manifest.personal_files)
        return (
            name == "."
            or any(f"{name}/".startswith(f"{one}/") for one in personal)
            or any(f"{one}/".startswith(f"{name}/") for one in (*self.chosen, *self._settings))
        )

    def _can_have(self, name: str, is_output: bool) -> bool:
        path, folders = self._context.home / name, {os.path.dirname(one) for one in self._settings} - {""}
        if is_output:
            return os.path.dirname(name) in ("", *folders)
        if any(name.startswith(f"{folder}/") for folder in folders) and os.path.isfile(path):  # noqa: PTH113
            inside = any(map(path.is_relative_to, self._plugin_folders()))
            if not inside and (name.endswith(_SCRIPT_ENDINGS) or os.access(path, os.X_OK)):
                self._add(name, own=True)
        return name in self.chosen

    def _plugin_folders(self) -> Iterator[Path]:
        for pattern in self._manifest.user_setup.plugins:
            yield from (self._context.home / name for name in expand(self._context, pattern))

    def _add(self, top: str, *, own: bool) -> None:
        found, size = {}, 0
        try:
            for name, path in self._files_in(top, own=own):
                found[name], size = path, size + path.stat().st_size
                if len(found) > _MOST_FILES or size > _MOST_BYTES:
                    self._leave_out(f"~/{top}", f"it has over {_MOST_FILES:,} files or {_MOST_BYTES // 2**20} MiB")
                    return
            for name, path in found.items():
                content = path.read_bytes()
                # A link may give a harmless name to a file of secrets.
                if any(self._secrets.in_file(one, content, strictly=own) for one in {Path(name).name, path.name}):
                    self._leave_out(f"~/{name}", HOLDS_SECRET)
                else:
                    self.chosen[name] = path
        except OSError as error:
            self._leave_out(f"~/{top}", f"not all of it can be read ({error.strerror})")

    def _files_in(self, top: str, *, own: bool) -> Iterator[tuple[str, Path]]:
        """Dotfile managers make links of the user's own files. A plugin's link could lead to any file."""
        home = self._context.home
        root, waiting = Path(os.path.realpath(home / top)), [(top, frozenset[Path]())]
        while waiting:
            name, above = waiting.pop()
            path = Path(os.path.realpath(home / name))
            if not (own or path.is_relative_to(root)):
                self._leave_out(f"~/{name}", "it is a link to something outside its plugin")
            elif path.is_dir() and path not in above:
                inner = sorted(one.name for one in path.iterdir() if one.name not in (".git", "__pycache__"))
                waiting += [(f"{name}/{one}", above | {path}) for one in inner]
            elif path.is_file() and name not in self._settings:
                yield name, path


def _with_prefixes(text: str, prefixes: Mapping[str, str]) -> str:
    choices = "|".join(map(re.escape, sorted(prefixes, key=len, reverse=True)))
    return re.sub(rf"(?<![\w.-])({choices})(?![\w.-])", lambda found: prefixes[found[1]], text) if choices else text
