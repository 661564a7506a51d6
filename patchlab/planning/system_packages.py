"""The image with the system packages that a lab's tool has installed in earlier sessions."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from patchlab import events
from patchlab.errors import PatchlabError, name_some
from patchlab.images.cache import image_lock
from patchlab.planning.plan import Plan
from patchlab.sandbox.installer import MISSING_LABEL, InstallerSpec, image_name, open_installer
from patchlab.sandbox.package_requests import Layer
from patchlab.sandbox.spec import SandboxSpec
from patchlab.settings.hosts import parse_host_pattern


def with_system_packages(plan: Plan, spec: SandboxSpec, installed: Collection[str], folder: Path) -> SandboxSpec:
    """`folder` is the session's. A package that cannot be installed is only warned of."""
    context, image, packages = plan.context, spec.image, sorted({*installed} - plan.project_files.packages)
    try:
        image, missing = _ensure_image(plan, spec, packages) if packages else (image, [])
        if missing:
            context.warn(
                "packages_missing",
                f"The image's sources no longer have {name_some(missing)}, which the tool installed earlier. "
                "Going on without. --force-rebuild tries again.",
            )
    except PatchlabError as error:
        message = f"Installing {name_some(packages)} again failed. {error.message.rstrip('.')}. Going on without."
        context.warn("packages_missing", message)
        packages = []
    Layer(spec.image, image, packages).save(folder)
    return replace(spec, image=image)


def _ensure_image(plan: Plan, spec: SandboxSpec, packages: list[str]) -> tuple[str, list[str]]:
    """Its id, and the packages that it lacks. Usually the session that installed them has left it."""
    context, name = plan.context, image_name(spec.image, packages)
    with image_lock(context, name.rpartition(":")[2], "installing the same packages"):
        if not plan.request.rebuild and (cached := context.engine.images.find(name)):
            return cached.id, cached.labels.get(MISSING_LABEL, "").split()
        context.info("installing_packages", f"Installing the lab's system packages: {name_some(packages)}")
        hosts = [host for file in plan.project_files.present for host in file.project.network.deny_hosts]
        is_open = plan.options.network == "open" or (plan.options.network == "none" and not hosts)
        denied = None if is_open else [*map(parse_host_pattern, hosts)]

        def show(_stream: int, line: bytes) -> None:
            context.emit(events.BuildOutput(line.decode(errors="replace").strip()[:200]))

        wanted = InstallerSpec(spec.name, spec.owner, spec.image, spec.user, spec.limits, denied)
        with open_installer(context, wanted, show) as installer:
            installer.begin([])
            is_current = installer.refresh()
            # Without whole lists, the install fails and names the cause, and nothing is cached.
            found = installer.available(packages) if is_current else packages
            installer.install(found)
            installer.finish()
            missing = [one for one in packages if one not in found]
            return installer.commit(name, missing), missing
