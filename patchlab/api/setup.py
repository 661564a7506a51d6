"""This machine and its projects: tools, trust, logins and images."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from patchlab.api.doctor import Check, run_checks
from patchlab.api.initialising import InitResult, initialise
from patchlab.api.jobs import Job, one_call
from patchlab.api.keywords import Keywords, PathText, Texts
from patchlab.api.requests import starting_point, with_start
from patchlab.api.views import View
from patchlab.context import Context
from patchlab.detection.needs import Needs
from patchlab.errors import PatchlabError
from patchlab.gateway.gateway import ensure_gateway_image
from patchlab.images import programs
from patchlab.images.assembly import assemble
from patchlab.images.cache import tool_states
from patchlab.images.inventory import Inventory, kind_of
from patchlab.images.latest import with_exact_version
from patchlab.images.standalone import ensure_tool_alone
from patchlab.planning.plan import trust_requests
from patchlab.planning.project_files import read_project_files
from patchlab.planning.pull_requests import pull_request_of
from patchlab.planning.ref_settings import RefSettings
from patchlab.planning.request import SessionRequest
from patchlab.planning.survey import survey
from patchlab.records import checkouts
from patchlab.sandbox import login as logins
from patchlab.sandbox.checkout_cache import size_of
from patchlab.settings import editing
from patchlab.settings.configuration import Configuration, check_image_name
from patchlab.settings.project import Project
from patchlab.settings.schemas import schema_of
from patchlab.tools import trust
from patchlab.tools.credentials import missing_credentials
from patchlab.tools.discovery import Tool, ToolCatalogue, discover
from patchlab.tools.manifest import Manifest
from patchlab.workspace.host import find_host
from patchlab.workspace.sources import Source, resolve_sources


class ToolSummary(View, frozen=True):
    name: str
    display_name: str
    scope: str  # bundled, user or repository
    path: str
    trusted: bool


class ToolAccess(View, frozen=True):
    """Whether a tool could reach its model. It holds no key's value."""

    name: str
    display_name: str
    variables: dict[str, bool]  # Whether each one that it can log in with is set.
    logged_in: bool | None  # None if it has no login, or Podman does not answer.
    missing: list[str]  # What it lacks, in sentences.


class TrustResult(View, frozen=True):
    NOT_IN_JSON = ("folders",)
    folder: str
    trusted: bool
    folders: list[str]  # Those that have something which needs trust.


class ImageSummary(View, frozen=True):
    NOT_IN_JSON = ("own_size",)
    kind: str
    id: str
    names: list[str]
    size: int
    tools: dict[str, str]
    own_size: int  # Without what it shares with older images.


class BuiltImage(View, frozen=True):
    id: str
    name: str
    tools: dict[str, str]


class Setup:
    def __init__(self, new_context: Callable[[], Context]) -> None:
        self._new_context = new_context

    def doctor(self) -> list[Check]:
        """Check git, Podman and the settings."""
        with one_call(self._new_context()) as context:
            return [*run_checks(context)]

    def tools(self, source: PathText | None = None) -> list[ToolSummary]:
        """The bundled tools and the user's own, and with a source those of its repository."""
        with one_call(self._new_context()) as context:
            roots = [one.host.root for one in resolve_sources(context, [(Path(source), None)])] if source else []
            catalogue, found = discover(context, roots), []
            catalogue.warn_of_broken(context)
            requests = read_project_files(context, roots).trust_requests(context, catalogue)
            trusted = all(request.status == "trusted" for request in requests)
            for name in catalogue.names():
                try:
                    tool = catalogue.choose(name)
                    usable = trusted or tool.scope != "repository"
                    found.append(ToolSummary(name, tool.manifest.display_name, tool.scope, str(tool.path), usable))
                except PatchlabError as error:
                    context.warn("tool_unusable", f"'{name}' cannot be used: {error.message}")
            return found

    def access(self) -> list[ToolAccess]:
        """For the bundled tools and the user's own."""
        with one_call(self._new_context()) as context:
            catalogue, found = discover(context), []
            for name in catalogue.names():
                with suppress(PatchlabError):  # `doctor` names the tools that cannot be used.
                    found.append(_access(context, catalogue.choose(name)))
            return found

    def settings(self) -> dict[str, object]:
        """What configuration.yaml sets, by dotted name, such as `defaults.network`."""
        with one_call(self._new_context()) as context:
            return editing.written_settings(context)

    def change_settings(self, values: Mapping[str, object]) -> Path:
        """Set all of these, or none if one is invalid. The file keeps its comments, and its path is returned."""
        with one_call(self._new_context()) as context:
            return editing.change_settings(context, values)

    def tool_names(self) -> list[str]:
        """With those of the working folder's repository. It warns of nothing."""
        with one_call(self._new_context()) as context:
            host = find_host(context, context.working_folder)
            return discover(context, [host.root] if host else []).names()

    def trust(
        self, folder: PathText = ".", *, revoke: bool = False, from_: str | None = None, pr: int | str | None = None
    ) -> TrustResult:
        """Raises ConsentRequired for each of the repository's folders that is not trusted yet.

        `from_` and `pr` mean the files of that ref or pull request. `revoke` withdraws the consent to those too.
        """
        given = Keywords({"revoke": revoke, "from_": from_, "pr": pr})
        given.refuse_together(["revoke"], ["from_", "pr"])
        with one_call(self._new_context()) as context:
            host = find_host(context, place := context.path(Path(folder)).resolve())
            roots = [host.root] if host else []
            folders = list(dict.fromkeys([*roots, place]))
            if revoke:
                for one in folders:
                    trust.revoke(context, one)
                return TrustResult(str(folders[0]), False, [])
            point = starting_point(context, given)
            settings = with_start(context, SessionRequest([(place, None)]), point, None).projects or RefSettings()
            catalogue = discover(context, [settings.place(root, roots) for root in roots])
            catalogue.warn_of_broken(context)
            files = read_project_files(context, folders, settings, roots)
            sources = resolve_sources(context, [(place, None)]) if point.pull_request else []
            pull_request = pull_request_of(point.pull_request, sources, settings) if point.pull_request else None
            requests = trust_requests(context, files, catalogue, settings, pull_request)
            if pull_request and (install := pull_request.install_request(context, sources, files)):
                requests.append(install)
            if untrusted := [request for request in requests if request.status != "trusted"]:
                raise trust.consent_required(untrusted[0], strict=False)
            return TrustResult(str(folders[0]), True, [*dict.fromkeys(one.subject for one in requests)])

    def init(self, source: PathText = ".") -> InitResult:
        """Say what `create` would set up in a project, and write a .patchlab.json there if it has none."""
        with one_call(self._new_context()) as context:
            return initialise(context, Path(source))

    def images(self, *, tool: Texts = ()) -> list[ImageSummary]:
        """Patchlab's images, the volumes with tools' programs, and the cached checkouts.

        `tool` is shown even where it is absent.
        """
        absent = dict.fromkeys(Keywords({"tool": tool}).many("tool", str), "absent")
        with one_call(self._new_context()) as context:
            inventory = Inventory(context)
            cached = [(one, size_of(context, one)) for _, one in checkouts.load_all(context)]
            volumes = programs.listing(context)
        found, sizes = [], inventory.own_sizes(shown := inventory.shown())
        for one in shown:
            kind, tools = (kind_of(one), absent | tool_states(one)) if one.names else ("unnamed", absent)
            found.append(ImageSummary(kind, one.id, one.names, one.size, tools, sizes[one.id]))
        return [
            *found,
            *(ImageSummary("programs", one.key, [one.volume], one.size, {}, one.size) for one in volumes),
            *(ImageSummary("checkout", one.key, one.sources, size, {}, size) for one, size in cached if size),
        ]

    def build_image(
        self,
        source: PathText | None = None,
        *,
        tools: Texts = (),
        base: str | None = None,
        tag: str | None = None,
        exclude_suggested: bool = False,
        bake_credentials: bool = False,
        force_rebuild: bool = False,
    ) -> Job[BuiltImage]:
        """Build one image with these tools and a project's toolchains, and the gateway's image too."""
        given = Keywords({"tools": tools, "base": base, "tag": tag})
        names = [name.strip() for text in given.many("tools", str) for name in text.split(",") if name.strip()]
        base, tag = given.one("base", check_image_name), given.one("tag", check_image_name)

        def build(context: Context) -> BuiltImage:
            in_project = source or find_host(context, context.working_folder)
            sources = resolve_sources(context, [(Path(source or "."), None)]) if in_project else []
            catalogue = discover(context, [one.host.root for one in sources])
            chosen = [catalogue.choose(name) for name in names or [context.configuration.default_tool or ""]]
            needs = _needs_for_image(context, sources, catalogue, suggested=not exclude_suggested)
            chosen = [with_exact_version(context, one) for one in chosen]
            image = assemble(context, chosen, base, needs, bake=bake_credentials, rebuild=force_rebuild)
            if (context.configuration.defaults.network or "allowlist") == "allowlist":
                try:
                    ensure_gateway_image(context, rebuild=force_rebuild)
                except PatchlabError as error:
                    context.warn("no_gateway_image", f"{error.message} {error.hint}")
            if tag:
                context.engine.images.tag(image.id, tag)
            return BuiltImage(image.id, tag or image.names[0], tool_states(image))

        return Job(self._new_context(), build)

    def login(self, tool: str, *, network: Literal["open", "none"] = "open") -> Job[None]:
        """Log a tool in, for all of its sandboxes. The user talks to it through the client's `streams`."""

        def log_in(context: Context) -> None:
            chosen = discover(context).choose(tool)
            logins.require_login(chosen.manifest)
            chosen = with_exact_version(context, chosen)
            logins.log_in(context, chosen.manifest, *ensure_tool_alone(context, chosen), network)

        return Job(self._new_context(), log_in)

    def logout(self, tool: str) -> bool:
        """False if it was not logged in."""
        with one_call(self._new_context()) as context:
            chosen = discover(context).choose(tool)
            logins.require_login(chosen.manifest)
            if logged_in := bool(logins.login_volume(context, chosen.manifest)):
                logins.log_out(context, chosen.manifest, ensure_tool_alone(context, chosen)[0])
            return logged_in

    def schema(self, file: Literal["configuration", "project", "manifest"]) -> dict[str, Any]:
        """The JSON Schema of a settings file."""
        return schema_of({"configuration": Configuration, "project": Project, "manifest": Manifest}[file])


def _access(context: Context, tool: Tool) -> ToolAccess:
    manifest, logged_in = tool.manifest, None
    with suppress(PatchlabError):
        logged_in = bool(logins.login_volume(context, manifest)) if manifest.login else None
    return ToolAccess(
        name=manifest.name,
        display_name=manifest.display_name,
        variables={name: bool(context.environment.get(name)) for name in manifest.authentication.variable_names},
        logged_in=logged_in,
        missing=[*missing_credentials(context, tool, logged_in=bool(logged_in), given=())],
    )


def _needs_for_image(
    context: Context, sources: Sequence[Source], catalogue: ToolCatalogue, *, suggested: bool
) -> Needs:
    files = read_project_files(context, [folder for one in sources for folder in (one.host.root, one.path)])
    for request in files.trust_requests(context, catalogue):
        if not request.optional:
            trust.confirm(request)
    for recipe in files.recipes.values():
        context.info("recipe_not_used", f"{recipe.path} is used only by `create`; --base names an image to build on.")
    needs = survey(sources[0], files) if sources else Needs()
    if not suggested:
        needs.suggested.clear()
    for line in needs.describe():
        context.info("detected", line)
    return needs
