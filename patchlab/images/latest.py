"""Finding out which version NAME@latest means, so that images and labs only ever have an exact one."""

import re
import shlex
from dataclasses import replace

from msgspec import structs

from patchlab.context import Context
from patchlab.errors import PatchlabError
from patchlab.images import programs
from patchlab.images.cache import ensure_system_image, ensure_tool_image
from patchlab.images.recipe import NODE_FOLDER, TOOLS_FOLDER
from patchlab.images.standalone import node_recipe
from patchlab.tools.discovery import Tool
from patchlab.tools.manifest import Dockerfile
from patchlab.tools.versions import LATEST, main_package


def with_exact_version(context: Context, tool: Tool) -> Tool:
    """The package manager that would install the tool is asked, on the tool's base. So the tool must be trusted."""
    if tool.version != LATEST:
        return tool
    manifest, (manager, package) = tool.manifest, main_package(tool.manifest)
    hint = f"Check that {package} can be downloaded here, or name a version, as in {manifest.name}@1.2.3."
    if manager == "npm":
        image = ensure_system_image(context, tool, rebuild=False)
        volumes = [programs.ensure(context, node_recipe(image), [], hint=hint, rebuild=False).mount]
        asking = f"PATH={NODE_FOLDER}/bin:$PATH npm view --no-update-notifier {shlex.quote(package)}@latest version"
    else:  # The answer is the latest that runs on this Python.
        only_pip = Dockerfile(pip=("pip",), python=manifest.dockerfile.python)
        bare = structs.replace(manifest, name="pip", dockerfile=only_pip, first_run_files=(), validation=None)
        image, volumes = ensure_tool_image(context, replace(tool, manifest=bare, version=None), None, rebuild=False), []
        asking = f"{TOOLS_FOLDER}/pip/bin/pip index versions {shlex.quote(package.partition('[')[0])}"
    variables = {name: value for name, value in manifest.dockerfile.variables.items() if "$" not in value}
    script = f'export HOME=/root; answer=$({asking}); echo "$answer" | head -n 1 | sed "s/^/Latest: /"'
    lines = context.engine.images.fill(image, script, volumes, variables, hint)
    if not (match := re.search(r"(?m)^Latest: (?:\S+ \()?(\d[^\s)]*)\)?$", "\n".join(lines))):
        raise PatchlabError("invalid_version", f"{manager} names no latest version of {package}.", hint)
    context.info("latest_version", f"The latest {manifest.name} is {match[1]}.")
    return tool.at(match[1])
