"""Finding tool manifests in their three scopes."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from patchlab.context import Context
from patchlab.errors import PatchlabError
from patchlab.package import PACKAGE, bundled_folder
from patchlab.settings.configuration import host_path
from patchlab.settings.documents import invalid, parse, read_settings_file
from patchlab.tools.manifest import Manifest
from patchlab.tools.versions import at_version, tool_name

Scope = Literal["bundled", "user", "repository"]


@dataclass(frozen=True)
class Tool:
    manifest: Manifest
    path: Path
    content: bytes
    scope: Scope
    repository: Path | None = None
    version: str | None = None  # If one was chosen, in place of the manifest's.

    @property
    def reference(self) -> str:
        """What names it again, and what records hold."""
        return f"{self.manifest.name}@{self.version}" if self.version else self.manifest.name

    def at(self, version: str) -> "Tool":
        return replace(self, manifest=at_version(self.manifest, version), version=version)

    def host_file(self, context: Context, text: str) -> Path:
        """A host path that the manifest names. A repository's manifest may not look outside it."""
        path = host_path(context, text.replace("$PATCHLAB_PACKAGE", str(PACKAGE)), self.path.parent).resolve()
        if self.repository and not path.is_relative_to(self.repository):
            raise invalid(self.path, f"'{text}' leads to {path}, outside the repository {self.repository}")
        return path


@dataclass(frozen=True)
class ToolCatalogue:
    tools: list[Tool]  # Weakest first.
    broken: dict[Path, PatchlabError]

    def names(self) -> list[str]:
        return sorted({tool.manifest.name for tool in self.tools})

    def choose(self, reference: str | None) -> Tool:
        """By NAME or NAME@VERSION. Before building a tool that may be at `latest`, call `with_exact_version`."""
        name, has_version, version = (reference or "").partition("@")
        available = f"The tools are: {', '.join(self.names())}."
        if not name:
            raise PatchlabError(
                "no_tool", f"No tool was named. {available}", "Pass --tool, or set default_tool in configuration.yaml."
            )
        # Falling back on a weaker manifest would run something other than what the user wrote.
        for path, error in self.broken.items():
            if path.stem == name:
                raise error
        named = [tool for tool in self.tools if tool.manifest.name == name]
        if not named:
            nearest = difflib.get_close_matches(name, self.names(), n=1)
            hint = f"Did you mean '{nearest[0]}'?" if nearest else "documents/tool-manifests.md shows how to add one."
            raise PatchlabError("unknown_tool", f"There is no tool '{name}'. {available}", hint)
        if len(duplicates := [str(tool.path) for tool in named if tool.scope == named[-1].scope]) > 1:
            raise PatchlabError(
                "duplicate_tool", f"{' and '.join(duplicates)} both define '{name}'.", "Rename or remove one of them."
            )
        return named[-1].at(version) if has_version else named[-1]

    def warn_of_broken(self, context: Context, but: str | None = None) -> None:
        for path, error in self.broken.items():
            if path.stem != tool_name(but or ""):
                context.warn("broken_manifest", f"Skipping a tool manifest: {error.message}")


def discover(context: Context, repositories: Sequence[Path] = (), wanted: str | None = None) -> ToolCatalogue:
    """If `wanted` is a bundled tool, the other bundled ones are left unread, which saves a tenth of a second."""
    users = list(dict.fromkeys((folder / "tools").resolve() for folder in context.configuration_folders))
    places: list[tuple[Path, Scope, Path | None]] = [(bundled_folder("tool_manifests"), "bundled", None)]
    places += [(folder, "user", None) for folder in users]
    for root in dict.fromkeys(repositories):
        if (folder := root / ".patchlab" / "tools") not in users:  # A home folder can be a repository too.
            places.append((folder, "repository", root))
    found = ToolCatalogue([], {})
    for folder, scope, repository in places:
        paths = sorted(path for path in folder.glob("*.y*ml") if path.suffix in (".yaml", ".yml"))
        for path in [one for one in paths if scope == "bundled" and one.stem == tool_name(wanted or "")] or paths:
            try:
                found.tools.append(_load(context, path, scope, repository))
            except PatchlabError as error:
                found.broken[path] = error
    return found


def _load(context: Context, path: Path, scope: Scope, repository: Path | None) -> Tool:
    if repository and path.exists() and not path.resolve().is_relative_to(repository):
        raise invalid(path, f"it is a link to a file outside the repository {repository}")
    content = read_settings_file(path)
    tool = Tool(parse(path, content, Manifest), path, content, scope, repository)
    for copy in tool.manifest.host_files:
        tool.host_file(context, copy.host)
    return tool
