"""The images of the services that Patchlab can build itself."""

from collections.abc import Sequence

from patchlab.context import Context
from patchlab.images.cache import KIND_LABEL, ensure_image
from patchlab.images.recipe import DEBIAN, Recipe, run, scripts, with_package_lists

SERVICE_SCRIPT = "/opt/patchlab/service.sh"


def ensure_service_image(context: Context, kind: str, extensions: Sequence[str] = ()) -> str:
    """Built from Debian's packages on the base that the tools use, so that no further image is pulled."""
    base = context.configuration.base_image_overrides.get(DEBIAN, DEBIAN)
    steps = [*with_package_lists(), "COPY prepare.sh service.sh /opt/patchlab/"]
    steps += [run(["sh", SERVICE_SCRIPT, kind, "install"])]
    steps += [run(["sh", SERVICE_SCRIPT, kind, "install", one]) for one in extensions]
    recipe = Recipe(base, "\n".join(steps), scripts("prepare.sh", "service.sh"))
    hint = f"Name {kind} in ignore_detected in .patchlab.json to go without it."
    return ensure_image(context, kind, recipe, {KIND_LABEL: "service"}, hint=hint, rebuild=False)
