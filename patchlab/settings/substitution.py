"""The ${variables} of devcontainer.json."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

_VARIABLE = re.compile(r"\$\{(\w+)(?::([^:}]*)(?::([^}]*))?)?\}")
_LOCAL = ("localEnv", "env")


@dataclass(frozen=True)
class Substitution:
    folder: str  # Where the project's files are.
    name: str  # Of the user's folder.
    id: str = ""
    local: Mapping[str, str] = field(default_factory=dict)  # Only the variables that the user has named.
    container: Mapping[str, str] = field(default_factory=dict)

    def __call__(self, text: str) -> str:
        return _VARIABLE.sub(self._value, text)

    def _value(self, match: re.Match[str]) -> str:
        kind, variable, default = match.groups()
        if variable and kind in (*_LOCAL, "containerEnv"):
            return (self.local if kind in _LOCAL else self.container).get(variable, default or "")
        # Anything else is for a shell.
        return {
            "localWorkspaceFolder": self.folder,
            "containerWorkspaceFolder": self.folder,
            "localWorkspaceFolderBasename": self.name,
            "containerWorkspaceFolderBasename": posixpath.basename(self.folder),
            "devcontainerId": self.id,
        }.get(match[0][2:-1], match[0])


def local_names(text: str) -> list[str]:
    """The user's variables that a text asks for."""
    return [name for kind, name, _ in _VARIABLE.findall(text) if kind in _LOCAL and name]
