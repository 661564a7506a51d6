"""What a tool gets from the host in order to log in."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from patchlab.context import Context
from patchlab.tools.discovery import Tool
from patchlab.tools.manifest import container_path


@dataclass(frozen=True)
class Credentials:
    variables: dict[str, str]
    files: dict[str, Path]  # Container path to host path.


def gather_credentials(
    context: Context, tool: Tool, *, logged_in: bool = False, given: Collection[str] = ()
) -> Credentials:
    """`given` names the variables that the sandbox gets by other means."""
    manifest, names = tool.manifest, tool.manifest.authentication.variable_names
    variables = {name: value for name in names + manifest.passed_variables if (value := context.environment.get(name))}
    for problem in missing_credentials(context, tool, logged_in=logged_in, given=given):
        context.warn("not_logged_in", problem)
    paths = {
        container_path(one.container, manifest.home): tool.host_file(context, one.host)
        for one in manifest.authentication.copies
    }
    return Credentials(variables, {place: path for place, path in paths.items() if path.exists()})


def missing_credentials(context: Context, tool: Tool, *, logged_in: bool, given: Collection[str]) -> Iterator[str]:
    """What the tool's manifest asks for, and this machine lacks."""
    manifest, names = tool.manifest, tool.manifest.authentication.variable_names
    unset = [name for name in names if not context.environment.get(name) and name not in given]
    if manifest.authentication.any_of and len(unset) == len(names) and not logged_in:
        login = f", or run `patchlab login {manifest.name}`" if manifest.login else ""
        yield f"{manifest.display_name} may not be logged in. Set {' or '.join(names)}{login}."
    for name in [] if manifest.authentication.any_of or logged_in else unset:
        yield f"{name} is not set, so {manifest.display_name} may not be logged in."
    for copy in manifest.authentication.copies:
        if not (path := tool.host_file(context, copy.host)).exists():
            yield f"{path} does not exist, so {manifest.display_name} may not be logged in."
