"""What the projects' own files ask for, once they are trusted: .patchlab.json, and a recipe for the image."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from patchlab.context import Context
from patchlab.engine.container_request import BindMount
from patchlab.errors import PatchlabError
from patchlab.planning.compose_source import ComposeSource, HostFiles, read_compose_source
from patchlab.planning.ref_settings import RefSettings
from patchlab.records.lab import Copy, Network, Options
from patchlab.settings.configuration import host_path
from patchlab.settings.documents import invalid
from patchlab.settings.own_recipe import OwnRecipe, load_own_recipe
from patchlab.settings.project import FILE_NAME, ProjectFile, load_project
from patchlab.tools import trust
from patchlab.tools.discovery import ToolCatalogue
from patchlab.tools.manifest import container_path
from patchlab.workspace.paths import below
from patchlab.workspace.sources import Source


@dataclass(frozen=True)
class Admitted:
    """What the user has let into the sandbox, which is all that its services may be given."""

    places: Mapping[Path, str] = field(default_factory=dict)  # Each source's folder, and its path in the tree.
    secrets: Collection[str] = ()
    copies: Sequence[Copy] = ()
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)

    @classmethod
    def by(cls, options: Options, places: Mapping[Path, str], variables: Mapping[str, str]) -> "Admitted":
        return cls(places, options.allowed_secrets, options.copies, variables)


@dataclass(frozen=True)
class ProjectFiles:
    """The files as they were read, once, so that what is trusted is what is used."""

    projects: dict[Path, ProjectFile | None]
    recipes: dict[Path, OwnRecipe]
    copies: dict[Path, Path] = field(default_factory=dict)  # Where a folder was read, if not in its working tree.
    compose: dict[Path, ComposeSource] | None = None  # None if no working tree was searched, as for a benchmark.
    admitted: Admitted = field(default_factory=Admitted)

    @property
    def present(self) -> list[ProjectFile]:
        return [file for file in self.projects.values() if file]

    @property
    def ignored(self) -> set[str]:
        return {name for file in self.present for name in file.project.ignore_detected}

    @property
    def packages(self) -> set[str]:
        return {name for file in self.present for name in file.project.requirements.system_packages}

    @property
    def services(self) -> list[str]:
        return [name for file in self.present for name in file.project.requirements.services]

    @property
    def variables(self) -> dict[str, str]:
        return {name: v for file in self.present for name, v in file.project.requirements.environment_variables.items()}

    @property
    def socket_allowed(self) -> bool:
        return any(file.project.allow_socket_mount for file in self.present)

    def narrower_network(self, network: Network) -> Network | None:
        """The narrowest network that a project asks for, if that is narrower."""
        settings = {file.project.network.mode for file in self.present}
        if "none" in settings and network != "none":
            return "none"
        return "allowlist" if "allowlist" in settings and network == "open" else None

    def trust_requests(self, context: Context, tools: ToolCatalogue) -> list[trust.TrustRequest]:
        requests = (
            trust.request_for(context, at, tools, file, self.recipes.get(at), self.copies.get(at))
            for at, file in self.projects.items()
        )
        return [request for request in requests if request]

    def compose_requests(self, context: Context) -> list[trust.TrustRequest]:
        return [request for one in (self.compose or {}).values() if (request := one.request(context))]

    def trust_compose(self, folder: Path) -> None:
        assert self.compose
        self.compose[folder] = replace(self.compose[folder], trusted=True)


def read_project_files(
    context: Context, folders: Sequence[Path], settings: RefSettings | None = None, roots: Sequence[Path] = ()
) -> ProjectFiles:
    settings = settings or RefSettings()
    kept, places = settings.files, {folder: settings.place(folder, roots) for folder in folders}
    projects = {folder: kept[folder] if folder in kept else load_project(folder) for folder in dict.fromkeys(folders)}
    found = {}
    for folder, file in projects.items():
        if not (file and "containerfile" in file.project.ignore_detected):
            try:
                if recipe := load_own_recipe(place := places[folder], file.project.devcontainer if file else None):
                    path, build = (folder / one.relative_to(place) for one in (recipe.path, recipe.context))
                    found[folder] = replace(recipe, path=path, context=build)
            except PatchlabError as error:
                context.warn("recipe_unreadable", f"Passing over the project's own recipe. {error.message}")
    files = ProjectFiles(projects, found, {at: place for at, place in places.items() if place != at})
    return replace(files, compose=_compose_sources(context, files, places))


def _compose_sources(context: Context, files: ProjectFiles, places: Mapping[Path, Path]) -> dict[Path, ComposeSource]:
    """A folder's Compose files count only if no source inside it has its own."""
    found: dict[Path, ComposeSource] = {}
    for folder in sorted(places, reverse=True):
        if not any(one.is_relative_to(folder) for one in found):
            above = (one for one in places if folder.is_relative_to(one) and (one / ".git").exists())
            root = max(above, default=folder)
            host_files, recipe = HostFiles(root, places[root]), files.recipes.get(folder)
            if source := read_compose_source(context, folder, host_files, recipe, files.ignored):
                found[folder] = source
    return {folder: found[folder] for folder in places if folder in found}


def binds_for(
    context: Context, files: ProjectFiles, sources: Sequence[Source], home: str, *, sockets: bool
) -> list[BindMount]:
    binds = []
    for file in files.present:
        for text in file.project.requirements.volume_mounts:
            source, destination, *mode = text.split(":")
            try:
                bind = BindMount(
                    str(host_path(context, source, file.folder).resolve()),
                    container_path(destination, home),
                    mode == ["rw"],
                )
                _check(context, bind, sources, home)
            except ValueError as error:
                raise invalid(file.folder / FILE_NAME, f"the volume mount '{text}' is refused: {error}") from error
            if sockets or not Path(bind.source).is_socket():
                binds.append(bind)
            else:
                context.warn(
                    "socket_not_mounted", f"{bind.source} is a socket, so it is mounted only with --allow-socket-mount."
                )
    return binds


def _check(context: Context, bind: BindMount, sources: Sequence[Source], home: str) -> None:
    path = Path(bind.source)
    if not path.exists():
        raise ValueError(f"{path} does not exist")
    if any(below(own, bind.destination.rstrip("/")) is not None for own in (f"{home}/workspace", "/patchlab")):
        raise ValueError("it would hide the workspace")
    if below(bind.destination, "/patchlab") is not None:
        raise ValueError("/patchlab is Patchlab's own")
    if bind.writable:
        guarded = [context.state, *context.configuration_folders]
        guarded += [folder for source in sources for folder in (source.host.root, source.host.common_folder)]
        for folder in (folder.resolve() for folder in guarded):
            if path.is_relative_to(folder) or folder.is_relative_to(path):
                raise ValueError(f"the sandbox could write to {folder}")
        if ".git" in path.parts or (path / ".git").exists():
            raise ValueError("the sandbox could write to a git repository")
