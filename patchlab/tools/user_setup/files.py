"""The scripts and plugins that come along, and what the host's paths become in a sandbox."""

import os
import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from patchlab.context import Context
from patchlab.tools.manifest import Manifest
from patchlab.tools.user_setup.folders import Folders
from patchlab.tools.user_setup.scanning import files_without_secrets
from patchlab.tools.user_setup.secrets import Secrets

_SCRIPT_ENDINGS = (".sh", ".bash", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb")
_PATH = re.compile(r"""(?P<output>>\s*["']?)?(?<![\w./:}$*~-])(?P<path>(?:~/|/\w|[A-Z]:\\)[^\s"'`;|&<>(),]*)""")
_IN_EVERY_IMAGE = re.compile(r"/(usr/)?s?bin/|/(dev|proc|etc|tmp)(/|$)")
_ONLY_ON_HOSTS = re.compile(r"/(Users|home|opt|mnt|nix|snap|Applications|Library|System|Volumes)/|[A-Z]:")
_HOME_SPELLINGS = ("~", "$HOME", "${HOME}")


class Files:
    def __init__(
        self,
        context: Context,
        manifest: Manifest,
        folders: Folders,
        sources: Mapping[Path, str],
        personal: Collection[str],
        secrets: Secrets,
        leave_out: Callable[[str, str], None],
    ) -> None:
        """`sources` gives each source's path from the sandbox's home. `personal` are paths in the container."""
        self._folders, self._manifest, self._secrets, self._leave_out = folders, manifest, secrets, leave_out
        self.chosen: dict[str, Path] = {}  # By path from the home.
        setup = manifest.user_setup
        self._personal = [one.removeprefix(f"{manifest.home}/") for one in personal]
        self._settings = {
            name for one in setup.settings for path in (one.path, *one.also) for name in folders.expand(path)
        }
        self._homes = [*filter(None, {str(one).rstrip("/") for one in (context.home, context.home.resolve())})]
        # From each way to write a moved path, to its place in the sandbox. A rule may read `~/a` and `/a` differently.
        self._moved = {one: f"{manifest.home}/{name}" for one, name in folders.variables.items()}
        for name, path in folders.moved.items():
            for one in {path, Path(os.path.realpath(path))} - {context.home, *context.home.parents}:
                self._moved[str(one)] = f"{manifest.home}/{name}"
                if context.home in one.parents:
                    rest = one.relative_to(context.home)
                    self._moved |= {f"{start}/{rest}": f"{start}/{name}" for start in _HOME_SPELLINGS}
        self._sources = {str(path): f"{manifest.home}/{place}" for path, place in sources.items()}
        for path, place in sources.items():
            if (home := context.home.resolve()) in path.parents:
                self._sources |= {f"{one}/{path.relative_to(home)}": f"{one}/{place}" for one in _HOME_SPELLINGS}
        for patterns, own in ((setup.scripts, True), (setup.plugins, False)):
            for top in (name for pattern in patterns for name in folders.expand(pattern)):
                self._add(top, own=own)

    def translate(self, text: str) -> str:
        return _with_prefixes(text, dict.fromkeys(self._homes, self._manifest.home) | self._moved | self._sources)

    def missing_path(self, text: str) -> str | None:
        """A path in the text that the sandbox will not have. A script in the tool's own folder is brought along."""
        text = re.sub(r'(\$\{?\w+\}?)"', r"\1", text).replace("file://", "")
        homes = dict.fromkeys((*self._homes, *_HOME_SPELLINGS), "~")
        inside = homes | {self._manifest.home: "~"}
        homes |= {one: _with_prefixes(place, inside) for one, place in self._moved.items()}
        for found in _PATH.finditer(_with_prefixes(text, homes | dict.fromkeys(self._sources, "."))):
            if (path := found["path"]).startswith("~/"):
                if not (self._has(name := os.path.normpath(path[2:])) or self._can_have(name, bool(found["output"]))):
                    return path
            elif not _IN_EVERY_IMAGE.match(path) and (_ONLY_ON_HOSTS.match(path) or os.path.lexists(path)):
                return path
        return None

    def _has(self, name: str) -> bool:
        name = re.sub(r"/[^/]*[*$].*", "", name)
        present = (*self.chosen, *self._settings, *self._personal)
        return name == "." or any(f"{one}/".startswith(f"{name}/") for one in present)

    def _can_have(self, name: str, is_output: bool) -> bool:
        path, folders = self._folders.path(name), {os.path.dirname(one) for one in self._settings} - {""}
        if is_output:
            return os.path.dirname(name) in ("", *folders)
        if any(name.startswith(f"{folder}/") for folder in folders) and os.path.isfile(path):  # noqa: PTH113
            plugins = (one for pattern in self._manifest.user_setup.plugins for one in self._folders.expand(pattern))
            inside = any(name.startswith(f"{one}/") for one in plugins)
            if not (inside or self._is_personal(name)) and (name.endswith(_SCRIPT_ENDINGS) or os.access(path, os.X_OK)):
                self._add(name, own=True)
        return name in self.chosen

    def _is_personal(self, name: str) -> bool:
        return any(f"~/{name}".startswith(f"{one.container}/") for one in self._manifest.personal_files)

    def _add(self, top: str, *, own: bool) -> None:
        """Dotfile managers make links of the user's own files. A plugin's link could lead to any file."""
        folders = self._folders
        found = files_without_secrets(
            folders.path(top),
            folders.shown(top),
            self._secrets,
            self._leave_out,
            strictly=own,
            any_link=own,
            skipped={*map(folders.path, self._settings)},
        )
        self.chosen |= {top + rest: path for rest, path in found.items()}


def _with_prefixes(text: str, prefixes: Mapping[str, str]) -> str:
    choices = "|".join(map(re.escape, sorted(prefixes, key=len, reverse=True)))
    return re.sub(rf"(?<![\w.-])({choices})(?![\w.-])", lambda found: prefixes[found[1]], text) if choices else text
