"""The image that a project's dependencies are installed in: which layers it has, and which are built at once."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from patchlab.context import Context
from patchlab.detection.needs import Needs
from patchlab.errors import PatchlabError
from patchlab.gateway.gateway import ensure_gateway_image
from patchlab.images.cache import (
    ensure_system_image,
    ensure_tool_image,
    find_system_image,
    find_tool_image,
    warn_of_failed_build,
)
from patchlab.images.failures import Retry, not_again
from patchlab.images.parallel import side_by_side
from patchlab.images.standalone import StandaloneTool, can_stand_alone, ensure_standalone, find_standalone
from patchlab.images.toolchains import ensure_toolchain_image, find_toolchain_image, toolchain_recipe
from patchlab.planning.plan import Plan
from patchlab.planning.recipe_setup import PreparedRecipe
from patchlab.tools.discovery import Tool


class PreparedImage(NamedTuple):
    image: str
    complete: bool  # Whether all the toolchains could be installed.
    tool: StandaloneTool | None = None  # None if the tool is in the image.


def prepare_image(
    plan: Plan,
    recipe: PreparedRecipe | None,
    needs: Needs,
    retry: Retry,
    *,
    with_gateway: bool,
    while_building: Callable[[Context], None],
) -> PreparedImage:
    context, tool, rebuild = plan.context, plan.tool, retry == "always"
    if recipe:
        built = _add_toolchains(context, tool, recipe.image, replace(needs, wanted=recipe.toolchains), retry)
        return built._replace(image=recipe.finish(built.image))
    if plan.options.image:
        return _with_tool_inside(context, tool, plan.options.image, needs, retry)
    if not rebuild and (found := _find(context, tool, needs)):
        return found

    system = ensure_system_image(context, tool, rebuild=rebuild) if can_stand_alone(tool.manifest, needs) else None
    with side_by_side(context) as builds:
        if system:
            apart = builds.start(lambda own: ensure_standalone(own, tool, system, rebuild=rebuild), tool.manifest.name)
            image = builds.start(lambda own: _add_toolchains(own, tool, system, needs, retry))
        else:
            image = builds.start(lambda own: _with_tool_inside(own, tool, None, needs, retry))
        if with_gateway and not rebuild:  # Otherwise it is rebuilt where it is needed.
            builds.start(lambda own: ensure_gateway_image(own, rebuild=False), "gateway")
        builds.start(while_building)
    if system and tool.manifest.dockerfile.pip and not image.result().complete:  # There is no Python to run it on.
        return PreparedImage(ensure_tool_image(context, tool, None, rebuild=rebuild), False)
    return image.result()._replace(tool=apart.result() if system else None)


def _find(context: Context, tool: Tool, needs: Needs) -> PreparedImage | None:
    """What is there already. `build-image` makes images with the tool inside, which serve as well."""
    if (
        can_stand_alone(tool.manifest, needs)
        and (system := find_system_image(context, tool.manifest))
        and (apart := find_standalone(context, tool, system))
        and (image := find_toolchain_image(context, system, tool.manifest, needs))
    ):
        return PreparedImage(image, True, apart)
    if (base := find_tool_image(context, tool)) and (
        image := find_toolchain_image(context, base, tool.manifest, needs)
    ):
        return PreparedImage(image, True)
    return None


def _with_tool_inside(context: Context, tool: Tool, chosen: str | None, needs: Needs, retry: Retry) -> PreparedImage:
    base = ensure_tool_image(context, tool, chosen, rebuild=retry == "always")
    return _add_toolchains(context, tool, base, needs, retry)


def _add_toolchains(context: Context, tool: Tool, base: str, needs: Needs, retry: Retry) -> PreparedImage:
    try:
        with not_again(context, toolchain_recipe(base, tool.manifest, needs).key, retry):
            image = ensure_toolchain_image(context, base, tool.manifest, needs, rebuild=retry == "always")
    except PatchlabError as error:
        warn_of_failed_build(context, "the project's toolchains and packages", error)
        return PreparedImage(base, False)
    return PreparedImage(image, True)
