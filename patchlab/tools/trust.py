"""Consent to what a repository's own files would make Patchlab do."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from pathlib import Path

from msgspec import Struct

from patchlab.context import Context
from patchlab.errors import ConsentRequired, PatchlabError, UsageError
from patchlab.records.storage import read_record, write_record
from patchlab.settings.own_recipe import OwnRecipe
from patchlab.settings.project import FILE_NAME, ProjectFile
from patchlab.settings.values import is_enabled
from patchlab.tools.discovery import Tool, ToolCatalogue
from patchlab.tools.user_setup.schema import UserSetup

TRUST_VARIABLES = ("PATCHLAB_STRICT_TRUST", "PATCHLAB_ALLOW_UNTRUSTED_MANIFESTS")
_FORMAT = 1


class _Record(Struct):
    folder: str
    digest: str


@dataclass(frozen=True)
class TrustRequest:
    """Everything in one folder that needs consent. The digest is of the very bytes that were parsed."""

    context: Context
    folder: Path
    digest: str
    summary: list[str]
    optional: bool  # It is only a recipe for the image, or a Compose file, which a session can do without.
    _: KW_ONLY
    # For files that are not the working tree's: what has them, and what names that to `patchlab trust`.
    version: str | None = None
    flag: str | None = None
    is_compose: bool = False  # Compose files have a record of their own, so that they never put the others in doubt.

    @property
    def status(self) -> str:
        if self._version_path.exists():
            return "trusted"
        try:
            record = read_record(self._path, _Record, _FORMAT)
        except FileNotFoundError:
            return "new"
        except PatchlabError as error:
            if error.code == "newer_format":
                raise
            return "new"
        return "trusted" if record.digest == self.digest else "new" if self.version else "changed"

    @property
    def remedy(self) -> str:
        if self.version and not self.flag:
            return "Run this at a terminal"
        return f"Run `patchlab trust {self.folder}{f' {self.flag}' if self.flag else ''}`"

    @property
    def subject(self) -> str:
        return f"{self.folder} ({self.version})" if self.version else str(self.folder)

    def grant(self) -> None:
        """Consent to another version leaves that to the working tree as it is."""
        path = self._version_path if self.version else self._path
        write_record(path, _Record(str(self.folder), self.digest), _FORMAT)

    @property
    def _path(self) -> Path:
        return _record_path(self.context, self.folder).with_suffix(".compose.json" if self.is_compose else ".json")

    @property
    def _version_path(self) -> Path:
        return _record_path(self.context, self.folder).with_suffix(f".{self.digest}.json")


def confirm(request: TrustRequest) -> bool:
    """Whether its files may be used. False only for an optional request; any other raises ConsentRequired."""
    context, policy = request.context, request.context.trust
    if request.status == "trusted" or request.digest in policy.accepted:
        return True
    strict, allow = policy.strict, policy.allow
    if not strict and not allow:  # A flag outranks the environment.
        strict, allow = (is_enabled(context.environment, name) for name in TRUST_VARIABLES)
    if strict and allow:
        raise UsageError(f"{' and '.join(TRUST_VARIABLES)} are both set.", "Unset one of them.")
    if allow:
        context.warn("untrusted_allowed", f"Using the untrusted manifests and settings of {request.subject}, as asked.")
        policy.accepted.add(request.digest)
        return True
    if request.is_compose and (strict or not policy.interactive):  # What is then started, or not, is said later.
        return False
    if request.optional and not strict and request.digest in policy.declined:
        return False
    if request.optional and not strict and not policy.interactive:
        context.warn("recipe_skipped", f"{request.subject} is not trusted, so its recipe for the image is not used.")
        return False
    raise consent_required(request, strict=strict)


def consent_required(request: TrustRequest, *, strict: bool) -> ConsentRequired:
    return ConsentRequired(
        str(request.folder),
        request.summary,
        f"{request.remedy}{'' if strict else ', or pass --allow-untrusted-manifests'}.",
        changed=request.status == "changed",
        optional=request.optional,
        strict=strict,
        grant=request.grant,
        decline=lambda: request.context.trust.declined.add(request.digest),
        subject=request.subject,
        remedy=request.remedy,
    )


def revoke(context: Context, folder: Path) -> None:
    path = _record_path(context, folder)
    for record in [path, *path.parent.glob(f"{path.stem}.*.json")]:
        record.unlink(missing_ok=True)


def request_for(
    context: Context,
    folder: Path,
    found: ToolCatalogue,
    project: ProjectFile | None,
    recipe: OwnRecipe | None,
    copy: Path | None = None,
) -> TrustRequest | None:
    """None if nothing in the folder needs consent. `copy` is where its manifests were read, if not in the folder."""
    place = copy or folder
    parts = [
        (folder / tool.path.relative_to(place), tool.content, [*_tool_lines(context, tool)])
        for tool in found.tools
        if tool.repository == place
    ]
    if project and (lines := [*_project_lines(project)]):
        parts.append((folder / FILE_NAME, project.content, lines))
    if recipe:
        parts.append((recipe.path, recipe.content, [*recipe.describe()]))
    if not parts:
        return None
    digest = hashlib.sha256()
    summary = []
    for path, content, lines in parts:
        digest.update(os.fsencode(path.name) + b"\0" + hashlib.sha256(content).digest())
        summary += [f"  {path}", *(f"    {line}" for line in lines)]
    return TrustRequest(context, folder, digest.hexdigest(), summary, optional=bool(recipe) and len(parts) == 1)


def _record_path(context: Context, folder: Path) -> Path:
    return context.state_subfolder("trust") / f"{hashlib.sha256(os.fsencode(folder)).hexdigest()}.json"


def _tool_lines(context: Context, tool: Tool) -> Iterator[str]:
    manifest = tool.manifest
    yield f"defines the tool: {manifest.name}"
    yield f"base_image: {manifest.base_image}"
    yield from (f"runs at build, as root: {command}" for command in manifest.dockerfile.commands)
    yield from (f"sets: {name}={value}" for name, value in manifest.dockerfile.variables.items())
    yield f"launch_command: {list(manifest.launch_command)}"
    for name in ("prompt_command", "continue_command", "continue_prompt_command"):
        if command := getattr(manifest, name):
            yield f"{name}: {list(command)}"
    yield from (f"installs the package: {name}" for name in manifest.dockerfile.npm + manifest.dockerfile.pip)
    yield from (f"writes {file.path}: {file.content}" for file in (*manifest.first_run_files, *manifest.briefing.files))
    yield from (f"writes {file.path}: {file.content}" for file in manifest.activity_files)
    if manifest.briefing.arguments:
        yield f"briefing.arguments: {list(manifest.briefing.arguments)}"
    if manifest.validation:
        yield f"validation.command: {list(manifest.validation.command)}"
    yield f"authentication.method: {manifest.authentication.method}"
    variables = manifest.authentication.variable_names + manifest.passed_variables
    yield from (f"gets your variable: {name}" for name in variables)
    yield from (f"may reach: {host}" for host in manifest.hosts or ())
    for key in manifest.keys:
        yield f"may send {key.variable} to: {', '.join([*key.hosts, *(f'${name}' for name in key.url_variables)])}"
    yield from (f"gets the file: {tool.host_file(context, copy.host)}" for copy in manifest.host_files)
    if manifest.user_setup != UserSetup():
        yield "asks for your own settings and MCP servers, which a repository's manifest never gets"
    if manifest.login:
        yield f"gets your `patchlab login {manifest.name}`, and logs in with: {list(manifest.login.command)}"
        yield from (f"may reach, once logged in: {host}" for host in manifest.login.hosts)


def _project_lines(file: ProjectFile) -> Iterator[str]:
    requirements = file.project.requirements
    for path, _ in file.sources:
        if not path.resolve().is_relative_to(file.folder):
            yield f"gets a source from outside its folder: {path.resolve()}"
    yield from (f"installs the package: {package}" for package in requirements.system_packages)
    yield from (f"starts the service: {kind}" for kind in requirements.services)
    yield from (f"mounts from the host: {mount}" for mount in requirements.volume_mounts)
    yield from (f"sets: {name}={value}" for name, value in requirements.environment_variables.items())
    yield from (f"may reach: {host}" for host in file.project.network.allow_hosts)
    yield from (f"may reach this machine's port {port}" for port in file.project.network.host_ports)
    yield from file.project.run.describe()
    if file.project.allow_socket_mount:
        yield "may mount Podman's socket, which gives control of your account on the host"
