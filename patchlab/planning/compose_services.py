"""From a project's Compose files to the services of one sandbox, with only what the user has let in."""

import shlex
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from patchlab.detection.compose_files import TreeFiles, find_compose
from patchlab.detection.compose_roles import is_host_name, served_kind, why_not_started
from patchlab.detection.services import Service, extensions_in
from patchlab.errors import PatchlabError, name_some
from patchlab.planning.compose_source import ComposeSource
from patchlab.planning.project_files import Admitted
from patchlab.settings.compose.model import ComposeProject, ComposeService
from patchlab.settings.compose.reader import read_compose
from patchlab.settings.documents import read_settings_file
from patchlab.workspace.store import FOLDER, Entry, is_file

_SYSTEM = ("/dev/", "/proc/", "/sys/", "/etc/", "/run/", "/var/run/")
_PLACEHOLDERS = {".gitkeep", ".keep", ".gitignore"}


@dataclass
class _Reading:
    """Paths are the host's, or without a `source` those of the tree."""

    tree: TreeFiles
    admitted: Admitted
    source: ComposeSource | None
    left_out: set[Path] = field(default_factory=set)
    is_edited: bool = False  # Whether an env file of the workspace's differs from the user's.

    def in_tree(self, path: Path) -> Path | None:
        if not self.source:
            return path
        real, places = self.source.files.real(path), self.admitted.places
        folder = max((one for one in places if real and real.is_relative_to(one)), default=None)
        return Path("/", places[folder], real.relative_to(folder)) if real and folder else None

    def entry(self, path: Path) -> Entry | None:
        return self.tree.entry(place) if (place := self.in_tree(path)) else None

    def withheld_file(self, path: Path) -> bytes | None:
        """A file that is not in the tree, if the user has let it in."""
        if not self.source:
            return None
        files, place = self.source.files, str(self.in_tree(path))[1:]
        copies = [one.host for one in self.admitted.copies if place == one.destination or one.host == str(path)]
        if copy := next((Path(one) for one in copies if Path(one).is_file()), None):
            return read_settings_file(copy)
        if self.in_tree(path) and place in self.admitted.secrets:
            return files.read(path)
        if files.is_file(path):
            self.left_out.add(path)
        return None

    def document(self, path: Path) -> bytes | None:
        """Always as it was trusted, whatever the workspace now has."""
        assert self.source
        content = self.source.documents.get(path)
        is_outside = not self.in_tree(path)  # Above the source, so that the trust prompt alone has named it.
        return content if content is None or is_outside or self.entry(path) or self.withheld_file(path) else None

    def env_file(self, path: Path) -> bytes | None:
        assert self.source
        if not ((place := self.in_tree(path)) and self.tree.entry(place)):
            return self.withheld_file(path)
        content = self.tree.read(place)
        self.is_edited |= content != self.source.files.read(path)
        return content


def from_source(
    source: ComposeSource, tree: TreeFiles, admitted: Admitted, ignored: Collection[str]
) -> tuple[list[Service], list[str]]:
    """The services to start, and notes on all that is not."""
    reading, trusted = _Reading(tree, admitted, source), source.found.project.services
    paths = [path for path in source.found.paths if reading.document(path) is not None]
    try:
        project = read_compose(paths, reading.document, admitted.variables, reading.env_file) if paths else None
    except PatchlabError as error:
        return [], [f"No service is started from {error.message}"]
    services, notes = list[Service](), [f"Not started, since their file is left out: {name_some(trusted)}"]
    if project:
        if reading.is_edited:  # The tool may have written that file, and must not choose an image.
            kept = {
                name: replace(one, image=trusted[name].image)
                for name, one in project.services.items()
                if name in trusted
            }
            project = replace(project, services=kept)
        reasons = why_not_started(project, source.folder, ignored, source.own_service, source.run_services)
        distrust = "" if source.trusted else "its Compose file is not trusted (`patchlab trust`)"
        services, notes = _services(project, reasons, reading, distrust)
    used = {path for one in services if one.written for path in one.written.env_files}
    used |= {one.path for service in services if service.written for one in service.written.volumes if one.path}
    needs_variables = any(one.unset for one in (project.services if project else {}).values())
    for path in sorted(reading.left_out):
        if path in used or path in source.documents or (path.name == ".env" and needs_variables):
            name = shlex.quote(str(place)[1:] if (place := reading.in_tree(path)) else str(path))
            flag = (
                f"--allow-secret {name} lets it in, and --remember keeps that" if place else f"--copy {name} lets it in"
            )
            notes.append(f"The services do not get {name}, which is withheld or ignored; {flag}")
    if others := [str(path.relative_to(source.folder)) for path in source.found.others]:
        used_names = " and ".join(str(path.relative_to(source.folder)) for path in source.found.paths)
        notes.append(f"Compose: using {used_names}, and not {name_some(others, 5)}")
    return services, notes


def own_service(source: ComposeSource, tree: TreeFiles, admitted: Admitted) -> ComposeService | None:
    """The one that a devcontainer.json names as the sandbox."""
    reading = _Reading(tree, admitted, source)
    try:
        project = read_compose(source.found.paths, reading.document, admitted.variables, reading.env_file)
    except PatchlabError:  # `from_source` reports it.
        return None
    return project.services.get(source.own_service or "")


def from_tree(tree: TreeFiles, at: str, ignored: Collection[str]) -> tuple[list[Service], list[str]]:
    """For code that nobody was asked about, such as a benchmark's. It gets only Debian's packages."""
    notes: list[str] = []
    root = Path("/", at)
    if "compose" in ignored or not (found := find_compose(tree, root, lambda error: notes.append(error.message))):
        return [], notes
    reasons = why_not_started(found.project, root, ignored, None, None)
    services, more = _services(found.project, reasons, _Reading(tree, Admitted(), None), "a task runs no such image")
    return services, notes + more


def _services(
    project: ComposeProject, reasons: Mapping[str, str], reading: _Reading, distrust: str
) -> tuple[list[Service], list[str]]:
    services, notes, passed_over = [], list[str](), defaultdict[str, list[str]](list)
    for name, reason in reasons.items():
        written = project.services[name]
        kind = served_kind(written)
        without_image = (
            "its image is the project's own" if written.build else _missing_settings(written, kind) or distrust
        )
        if reason or (without_image and not kind):
            passed_over[reason or without_image].append(name)
            continue
        hosts = tuple(dict.fromkeys(one for one in (name, *written.aliases) if is_host_name(one)))
        extensions = extensions_in(written.image or "") if kind == "postgresql" else ()
        service, refused = _with_volumes(Service(kind, extensions, written, without_image, hosts), written, reading)
        services.append(service)
        if refused := [*written.privileges, *refused]:
            notes.append(f"{name} goes without what it asks of this machine: {name_some(refused)}")
        if written.unset and not _missing_settings(written, kind):
            notes.append(f"{name} gets no value for {name_some(written.unset)}; -e NAME passes on yours")
    return services, [
        *(f"Not started, since {why}: {name_some(names, 50)}" for why, names in passed_over.items()),
        *notes,
    ]


def _missing_settings(written: ComposeService, kind: str) -> str:
    """A database's image would refuse to start without its settings, where a stand-in does not."""
    empty = [*written.unset, *(name for name, value in written.environment.items() if not value)]
    if names := written.unset if kind and any("PASSWORD" in name for name in empty) else written.required:
        return f"it has no value for {name_some(names)} (-e NAME passes on yours)"
    if written.absent_files:
        return f"it lacks its env_file, {written.absent_files[0].name}"
    return "its image has no tag" if (written.image or "").endswith(":") else ""


def _with_volumes(service: Service, written: ComposeService, reading: _Reading) -> tuple[Service, list[str]]:
    """A bind becomes a copy from the workspace, or else an empty volume. Also returns those that become nothing."""
    files, volumes, refused = dict[str, Entry | bytes](), dict[str, str | None](), []
    for one in written.volumes:
        if one.target == "/":
            refused.append(one.target)
        elif one.content is not None:
            files[one.target] = one.content.encode(errors="replace")
        elif not one.path:
            volumes[one.target] = one.name
        elif copied := dict(_files_at(reading.tree, reading.entry(one.path), one.target)):
            files |= copied
        elif (content := _readable(reading, one.path)) is not None:
            files[one.target] = content
        elif one.path in reading.left_out:
            continue
        elif one.target.startswith(_SYSTEM) or Path(one.target).suffix not in ("", ".d"):
            refused.append(one.target)
        else:
            volumes[one.target] = None
    return replace(service, files=files, volumes=volumes), refused


def _readable(reading: _Reading, path: Path) -> bytes | None:
    try:
        return reading.withheld_file(path)
    except PatchlabError:
        return None


def _files_at(tree: TreeFiles, entry: Entry | None, target: str) -> Iterator[tuple[str, Entry]]:
    if entry and is_file(entry):
        yield target, entry
    elif entry and entry.mode == FOLDER:
        rows: Sequence[str] = tree.store.git.fields("ls-tree", "-r", "-z", entry.oid)
        for fields, path in (row.split("\t", 1) for row in rows):
            if is_file(found := Entry(*fields.split()[::2])) and path not in _PLACEHOLDERS:
                yield f"{target}/{path}", found
