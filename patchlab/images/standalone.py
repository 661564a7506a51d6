"""A tool that is kept apart from a project's image, so that all such tools share the toolchains and dependencies.

Its programs are in volumes. Its commands, variables and first-run files are a small layer on top of the dependencies.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from patchlab.context import Context
from patchlab.detection.needs import Needs
from patchlab.engine.container_request import VolumeMount
from patchlab.images import programs
from patchlab.images.cache import (
    KIND_LABEL,
    ensure_image,
    ensure_system_image,
    ensure_tool_image,
    find_tool_image,
    hint_for,
    usual_base,
)
from patchlab.images.programs import ProgramRecipe, Programs
from patchlab.images.recipe import NODE_FOLDER, NODE_VERSION, TOOLS_FOLDER, Recipe, copy, envs, package_installs
from patchlab.images.toolchains import adds_anything
from patchlab.tools.discovery import Tool
from patchlab.tools.manifest import Dockerfile, Manifest, container_path
from patchlab.workspace.paths import below

_LAYER_LABEL = "patchlab.standalone"


@dataclass(frozen=True)
class StandaloneTool:
    tool: Tool
    parts: Sequence[Programs]

    @property
    def volumes(self) -> list[VolumeMount]:
        return [one.mount for one in self.parts]

    def add_to(self, context: Context, image: str) -> str:
        manifest = self.tool.manifest
        if self.tool.scope == "bundled" and _is_empty(manifest):  # The shell has nothing to add, or to check.
            return image
        # A benchmark's sandboxes start from an image that has been through here.
        if (found := context.engine.images.find(image)) and _LAYER_LABEL in found.labels:
            return image
        labels = {KIND_LABEL: "project", _LAYER_LABEL: manifest.name}
        kind, hint = f"with-{manifest.name.rstrip('-')}", hint_for(self.tool, usual_base(context, manifest))
        return ensure_image(context, kind, self._recipe(image), labels, hint=hint, rebuild=False, volumes=self.volumes)

    def _recipe(self, base: str) -> Recipe:
        """It only copies. A step that ran as root could be steered by what the project's install has left."""
        manifest = self.tool.manifest
        files = {f"home/{manifest.configuration_directory}/": b""}
        steps = [copy("home/", f"{manifest.home}/", f"--chown={manifest.image_user}")]
        for number, file in enumerate(manifest.first_run_files):
            path = container_path(file.path, manifest.home)
            if rest := below(path, manifest.home):
                files[f"home/{rest}"] = file.content.encode()
            else:
                files[f"first-run-{number}"] = file.content.encode()
                steps.append(copy(f"first-run-{number}", path))
        commands = {one.rpartition("/")[2]: one for part in self.parts for one in part.commands}
        files |= {f"bin/{name}": f'#!/bin/sh\nexec {command} "$@"\n'.encode() for name, command in commands.items()}
        steps += [copy("bin/", "/usr/local/bin/", "--chmod=755")] if commands else []
        # The tool's hooks and plug-ins expect a Node, even in a project that has none.
        steps += envs({"PATH": f"$PATH:{NODE_FOLDER}/bin"} if manifest.dockerfile.npm else {})
        steps += envs(manifest.dockerfile.variables)
        return Recipe(base, "\n".join(steps), files, manifest.validation.command if manifest.validation else ())


def can_stand_alone(manifest: Manifest, needs: Needs) -> bool:
    """Whether it can, and anything is gained. Nobody knows where an `install` command writes, or who needs that."""
    dockerfile = manifest.dockerfile
    if dockerfile.commands or manifest.base_family != "debian" or not (dockerfile.standalone or _is_empty(manifest)):
        return False
    if dockerfile.pip:  # Its environment runs on the distribution's Python.
        return "python" in needs.toolchains and dockerfile.python == Dockerfile().python
    return bool(dockerfile.npm) or adds_anything(needs)


def find_standalone(context: Context, tool: Tool, system: str) -> StandaloneTool | None:
    parts = [programs.find(context, recipe) for recipe in _program_recipes(tool.manifest, system)]
    return StandaloneTool(tool, [*filter(None, parts)]) if all(parts) else None


def ensure_standalone(context: Context, tool: Tool, system: str, *, rebuild: bool) -> StandaloneTool:
    parts, hint = list[Programs](), hint_for(tool, usual_base(context, tool.manifest))
    for recipe in _program_recipes(tool.manifest, system):
        parts.append(programs.ensure(context, recipe, [one.mount for one in parts], hint=hint, rebuild=rebuild))
    return StandaloneTool(tool, parts)


def ensure_tool_alone(context: Context, tool: Tool) -> tuple[str, list[VolumeMount]]:
    """An image and its volumes for running the tool outside any project. They are the ones that labs will use."""
    if not can_stand_alone(tool.manifest, Needs()) or find_tool_image(context, tool):
        return ensure_tool_image(context, tool, None, rebuild=False), []
    system = ensure_system_image(context, tool, rebuild=False)
    standalone = ensure_standalone(context, tool, system, rebuild=False)
    return standalone.add_to(context, system), standalone.volumes


def node_recipe(system: str) -> ProgramRecipe:
    return ProgramRecipe("node", system, NODE_FOLDER, [["node_runtime", NODE_FOLDER, NODE_VERSION]])


def _program_recipes(manifest: Manifest, system: str) -> list[ProgramRecipe]:
    # Only a build can extend a variable.
    variables = {name: value for name, value in manifest.dockerfile.variables.items() if "$" not in value}
    own = ProgramRecipe(manifest.name, system, TOOLS_FOLDER, package_installs(manifest), variables)
    return [*([node_recipe(system)] if manifest.dockerfile.npm else []), *([own] if own.installs else [])]


def _is_empty(manifest: Manifest) -> bool:
    return manifest.dockerfile == Dockerfile() and not manifest.first_run_files
