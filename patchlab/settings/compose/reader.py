"""From a list of Compose files to their services."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from patchlab.errors import PatchlabError
from patchlab.settings.compose import fields
from patchlab.settings.compose.documents import Override, listed, load, map_text, mapping, merge
from patchlab.settings.compose.model import ComposeProject, ComposeService, Volume
from patchlab.settings.compose.variables import Interpolation, parse_env_file
from patchlab.settings.documents import invalid

# Gives None for a file that is not there, or may not be used. It must confine paths: a Compose file can name any.
Read = Callable[[Path], bytes | None]

_MOST_FILES = 200
_USED = (
    *("image", "build", "entrypoint", "command", "user", "working_dir", "environment", "env_file", "healthcheck"),
    *("depends_on", "links", "ports", "expose", "volumes", "secrets", "configs", "networks", "network_mode"),
    *("container_name", "hostname", "profiles", "extends", *fields.PRIVILEGES),
)


def read_compose(
    paths: Sequence[Path], read: Read, variables: Mapping[str, str], read_env: Read | None = None
) -> ComposeProject:
    """Later files override earlier ones, and `variables` outrank `.env`. `read_env` reads `.env` and each `env_file`.

    Raises PatchlabError if one of `paths` cannot be read. A fault in one service is only that service's `problem`.
    """
    reader = _Reader(read, read_env or read)
    with _blaming(paths[0]):
        folder = paths[0].parent  # A shell would set PWD.
        return reader.project(paths, folder, [folder / ".env"], {"PWD": str(folder), **variables}, ())


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise invalid(path, str(error)) from error
    except RecursionError:
        raise invalid(path, "it is nested too deeply, or an alias contains itself") from None


@dataclass
class _Reader:
    read: Read
    read_env: Read
    notes: list[str] = field(default_factory=list)
    opened: int = 0

    def project(
        self, paths: Sequence[Path], folder: Path, env: Sequence[Path], outer: Mapping[str, str], within: Sequence[Path]
    ) -> ComposeProject:
        variables = {name: v for path in env for name, v in (self._env_file(path, outer) or {}).items()} | dict(outer)
        documents = [(path, one) for path in paths for one in self._documents(path)]
        name = next((one["name"] for _, one in documents[::-1] if isinstance(one.get("name"), str)), folder.name)
        name = variables.setdefault("COMPOSE_PROJECT_NAME", Interpolation(variables).expand(name))
        included: dict[str, ComposeService] = {}
        entries: dict[str, Any] = {}
        files: dict[str, Any] = {}
        for path, document in documents:
            with _blaming(path):
                for entry in listed(document.get("include")):
                    included |= self._included(entry, path, variables, [*within, *paths])
                files = merge(files, {key: document.get(key) for key in ("secrets", "configs")})
                for key, entry in _services_in(document).items():
                    if entry == Override(None):
                        entries.pop(key, None)
                    else:
                        earlier = None if isinstance(entry, Override) else entries.get(key)
                        entries[key] = self._overridden(earlier, key, path, document, folder, variables)
        services = {key: self._service(key, entry, files, folder, variables) for key, entry in entries.items()}
        return ComposeProject(name, included | services, self.notes)

    def _documents(self, path: Path) -> list[dict[str, Any]]:
        self.opened += 1
        with _blaming(path):
            if self.opened > _MOST_FILES:
                raise ValueError(f"`include` and `extends` lead to over {_MOST_FILES} files")
            if (content := self.read(path)) is None:
                raise ValueError("it is missing, or is not among the project's files")
            return load(content)

    def _env_file(self, path: Path, variables: Mapping[str, str], *, raw: bool = False) -> dict[str, str] | None:
        try:
            with _blaming(path):
                content = self.read_env(path)
                return None if content is None else parse_env_file(content, variables, raw=raw)
        except PatchlabError as error:
            if error.message not in self.notes:
                self.notes.append(error.message)
            return None

    def _included(
        self, entry: Any, path: Path, variables: Mapping[str, str], within: Sequence[Path]
    ) -> dict[str, ComposeService]:
        entry = map_text(entry if isinstance(entry, dict) else {"path": entry}, Interpolation(variables).expand)
        paths = [fields.path_in(path.parent, one) for one in listed(entry.get("path"))]
        if not paths or set(paths) & set(within):
            raise ValueError("an `include` has no path, or leads back to itself")
        folder = fields.path_in(path.parent, entry.get("project_directory") or str(paths[0].parent))
        env = [fields.path_in(path.parent, one) for one in listed(entry.get("env_file"))] or [folder / ".env"]
        try:
            return self.project(paths, folder, env, variables, within).services
        except PatchlabError as error:
            self.notes.append(error.message)
            return {}

    def _overridden(
        self, earlier: Any, name: str, path: Path, document: dict[str, Any], folder: Path, variables: Mapping[str, str]
    ) -> Any:
        """Beside Compose's own keys, the result has lists of the `files`, `problems` and variables met on the way."""
        seen = Interpolation(variables)
        try:
            entry = self._extended(name, path, document, folder, seen, ())
        except ValueError as error:
            entry = {"problems": [str(error)]}
        except PatchlabError as error:
            entry = {"problems": [error.message.rstrip(".")]}
        return merge(earlier, entry | {"files": [path], "unset": [*seen.unset], "required": [*seen.required]})

    def _extended(
        self, name: str, path: Path, document: Any, folder: Path, seen: Interpolation, within: Sequence[object]
    ) -> dict[str, Any]:
        if (path, name) in within or name not in (services := _services_in(document)):
            raise ValueError(f"it extends {name}, which is missing or leads back to itself")
        written = services[name].value if isinstance(services[name], Override) else services[name]
        used = {key: value for key, value in mapping(written, "it").items() if key in _USED}
        entry = fields.normalised(map_text(used, seen.expand), folder)
        if not (parent := entry.pop("extends", None)):
            return entry
        parent, within = parent if isinstance(parent, dict) else {"service": parent}, [*within, (path, name)]
        if parent.get("file"):
            path = fields.path_in(folder, parent["file"])
            folder, document = path.parent, next(iter(self._documents(path)), {})
        base = self._extended(fields.text(parent.get("service"), "`extends`"), path, document, folder, seen, within)
        return dict(merge(merge(None, base), entry))

    def _service(
        self, name: str, entry: dict[str, Any], files: dict[str, Any], folder: Path, variables: Mapping[str, str]
    ) -> ComposeService:
        bare = ComposeService(name=name, file=entry["files"][0])
        try:
            if entry.get("problems"):
                raise ValueError(entry["problems"][0])
            environment: dict[str, str] = {}
            absent = []
            for one in entry.get("env_file") or ():
                found = self._env_file(one["path"], variables, raw=one.get("format") == "raw")
                environment |= found or {}
                absent += [one["path"]] if found is None and fields.is_true(one.get("required", True)) else []
            passed = [key for key, value in (entry.get("environment") or {}).items() if value is None]
            volumes = [*(entry.get("volumes") or ()), *_given_files(entry, files, folder, variables)]
            profiles = tuple(dict.fromkeys(fields.text(one, "a profile") for one in entry.get("profiles") or ()))
            chosen = re.split(r"\s*,\s*", variables.get("COMPOSE_PROFILES", ""))
            return replace(
                bare,
                image=fields.optional_text(entry, "image"),
                build=fields.build_of(entry.get("build"), variables),
                entrypoint=fields.words(entry.get("entrypoint"), "entrypoint"),
                command=fields.words(entry.get("command"), "command"),
                user=fields.optional_text(entry, "user"),
                working_dir=fields.optional_text(entry, "working_dir"),
                environment=environment | fields.resolved(entry.get("environment"), variables),
                health=fields.health_of(entry.get("healthcheck")),
                depends_on=_dependencies(entry),
                ports=tuple(dict.fromkeys(p for key in ("ports", "expose") for p in fields.ports_of(entry.get(key)))),
                volumes=tuple({one.target: one for one in volumes}.values()),
                aliases=_aliases(entry),
                profiles=profiles,
                active=not profiles or any(one in chosen for one in (*profiles, "*")),
                privileges=tuple(key for key in fields.PRIVILEGES if entry.get(key) not in (None, [], "false")),
                unset=tuple(sorted({*entry["unset"], *passed} - {key for key in passed if key in variables})),
                required=tuple(sorted({*entry["required"]})),
                env_files=tuple(one["path"] for one in entry.get("env_file") or ()),
                absent_files=tuple(absent),
            )
        except ValueError as error:
            return replace(bare, problem=str(error))


def _services_in(document: Mapping[str, Any]) -> dict[str, Any]:
    if "services" in document:
        return mapping(document["services"], "`services`")
    # The first version of the format had its services at the top.
    entries = {name: one for name, one in document.items() if isinstance(one, dict) and not name.startswith("x-")}
    return {name: one for name, one in entries.items() if isinstance(one.get("image", one.get("build")), str)}


def _dependencies(entry: Mapping[str, Any]) -> dict[str, str]:
    linked = {fields.text(one, "a link").partition(":")[0]: None for one in listed(entry.get("links"))}
    return {
        name: fields.optional_text(mapping(how, "`depends_on`"), "condition") or "service_started"
        for name, how in (linked | (entry.get("depends_on") or {})).items()
    }


def _aliases(entry: Mapping[str, Any]) -> tuple[str, ...]:
    networks = (mapping(one, "a network") for one in (entry.get("networks") or {}).values())
    names = [
        entry.get("container_name"),
        entry.get("hostname"),
        *(a for n in networks for a in listed(n.get("aliases"))),
    ]
    return tuple(dict.fromkeys(fields.text(name, "an alias") for name in names if name))


def _given_files(
    entry: Mapping[str, Any], files: Mapping[str, Any], folder: Path, variables: Mapping[str, str]
) -> Iterator[Volume]:
    for kind, place in (("secrets", Path("/run/secrets")), ("configs", Path("/"))):
        for one in listed(entry.get(kind)):
            use = one if isinstance(one, dict) else {"source": one}
            source = fields.text(use.get("source"), f"an entry of `{kind}`")
            found = mapping(mapping(files.get(kind), f"`{kind}`").get(source), source)
            found = map_text(found, Interpolation(variables).expand)
            target = str(fields.path_in(place, use.get("target") or source))
            if found.get("file"):
                yield Volume(target, fields.path_in(folder, found["file"]))
            elif (content := variables.get(str(found.get("environment")), found.get("content"))) is not None:
                yield Volume(target, content=fields.text(content, source))
