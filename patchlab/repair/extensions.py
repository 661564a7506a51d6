"""A project's own slash commands and agent profiles: Markdown files, with settings at the top."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from patchlab.errors import PatchlabError, UsageError, name_some
from patchlab.repair.job import Job
from patchlab.repair.workspace import OWN_FOLDER, Workspace, read_text

_MAX_BYTES = 2**16
_FRONT = re.compile(r"---[ \t]*\n(.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)
_PLACEHOLDER = re.compile(r"\$ARGUMENTS|\{\{\s*(?:arguments|args)\s*\}\}")
# A repository may not choose where the user's key goes, nor widen the policy.
_FLAGS_ONLY = {"base_url", "fallbacks", "with_key", "allowed_commands"}


@dataclass(frozen=True)
class Extension:
    text: str = ""
    description: str = ""
    settings: dict[str, object] = field(default_factory=dict)

    def filled(self, arguments: str) -> str:
        text, count = _PLACEHOLDER.subn(lambda _: arguments, self.text)
        return text if count else f"{text}\n\n{arguments}".strip()


def extensions_in(workspace: Workspace, kind: str) -> dict[str, Path]:
    """`kind` is `commands` or `agents`. A subfolder's name goes before a colon."""
    folder = workspace.root / OWN_FOLDER / kind
    return {":".join(path.relative_to(folder).with_suffix("").parts): path for path in sorted(folder.rglob("*.md"))}


def read_extension(path: Path) -> Extension:
    text, settings = read_text(path, _MAX_BYTES).lstrip(), dict[str, Any]()
    try:
        if text.startswith("---"):
            if not (parts := _FRONT.match(text)):
                raise ValueError("its settings have no closing ---")
            settings, text = msgspec.convert(YAML(typ="safe").load(parts[1]) or {}, dict[str, Any]), parts[2]
        settings = {name.replace("-", "_"): value for name, value in settings.items()}
        hint, description = (msgspec.convert(settings.pop(name, ""), str) for name in ("argument_hint", "description"))
        if refused := _FLAGS_ONLY & settings.keys():
            raise ValueError(f"only a flag can set {name_some(refused)}")
        msgspec.convert(settings, Job, strict=False)
    except (YAMLError, ValueError, RecursionError, msgspec.ValidationError) as error:
        problem = " ".join(str(error).split())[:300]
        raise PatchlabError("invalid_file", f"{path} cannot be read: {problem}.", "Correct that file.") from error
    return Extension(text.strip(), f"{hint}  {description}".strip(), settings)


def read_profile(workspace: Workspace, name: str | None) -> Extension:
    profiles = extensions_in(workspace, "agents")
    if name and name not in profiles:
        raise UsageError(f"There is no profile '{name}'.", f"{OWN_FOLDER}/agents has: {name_some(profiles) or 'none'}.")
    return read_extension(profiles[name]) if name else Extension()
