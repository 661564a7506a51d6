"""Where the paths that a manifest gives from the home are on the host. A variable may have moved a tool's folder."""

import os
from pathlib import Path

from patchlab.context import Context
from patchlab.tools.user_setup.schema import UserSetup
from patchlab.workspace.paths import below


class Folders:
    """A name is a path from the home, as the sandbox has it."""

    def __init__(self, context: Context, setup: UserSetup) -> None:
        self._home = context.home
        self.moved: dict[str, Path] = {}
        self.variables: dict[str, str] = {}  # How a setting may spell a moved name.
        for default, place in sorted(setup.moved_to.items(), reverse=True):  # A folder's contents come before it.
            variable, slash, rest = place.removeprefix("$").partition("/")
            value = context.environment.get(variable, "")
            # A relative path would make the user's set-up of whichever repository they are in.
            if value.startswith(("/", "~/")):
                name = default.removeprefix("~/")
                self.moved[name] = Path(os.path.normpath(context.path(value, context.home) / rest))
                self.variables |= {f"{one}{slash}{rest}": name for one in (f"${variable}", f"${{{variable}}}")}

    def path(self, name: str) -> Path:
        folder, _, rest = self._split(name)
        return folder / rest

    def shown(self, name: str) -> str:
        path = self.path(name)
        return f"~/{path.relative_to(self._home)}" if path.is_relative_to(self._home) else str(path)

    def expand(self, pattern: str) -> list[str]:
        """The names that exist and match one of a manifest's paths."""
        if "*" not in (name := pattern.removeprefix("~/")):
            return [name] if os.path.lexists(self.path(name)) else []
        folder, top, rest = self._split(name)
        return sorted(str(top / path.relative_to(folder)) for path in folder.glob(rest))

    def _split(self, name: str) -> tuple[Path, Path, str]:
        for top, folder in self.moved.items():
            if (rest := below(name, top)) is not None:
                return folder, Path(top), rest
        return self._home, Path(), name
