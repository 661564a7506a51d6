"""Which images `gc` removes."""

from collections.abc import Iterator

from patchlab.context import Context
from patchlab.engine.images import Image
from patchlab.errors import counted
from patchlab.images import programs
from patchlab.images.inventory import Inventory, kind_of
from patchlab.labs.lab import all_labs, lab_ids
from patchlab.settings.values import format_size

_FOR_EVERY_PROJECT = ("system", "tool", "gateway")


def remove_unused_images(context: Context, before: float, leaving: set[str], *, dry_run: bool) -> Iterator[Image]:
    """`leaving` are the labs that this collection removes."""
    images, inventory = context.engine.images, Inventory(context)
    sandboxes = [(lab.id, lab.sandbox.image) for lab in all_labs(context) if lab.sandbox]
    used = {image for lab, image in sandboxes if lab not in leaving}
    freed = {image for lab, image in sandboxes if lab in leaving and dry_run} - used
    has_labs = bool(set(lab_ids(context)) - leaving)
    kept, recent, removed = set[str](), list[Image](), list[Image]()
    for image in sorted(inventory.whole, key=lambda one: -len([*inventory.below(one)])):
        needed = image.id in used or (image.has_containers and image.id not in freed)
        if inventory.is_ours(image) and not needed and image.id not in kept:
            if _is_wanted(context, image, before, has_labs=has_labs):
                recent.append(image)
                kept.update(one.id for one in inventory.below(image))
                continue
            with images.use.unneeded(image.names) as unneeded:
                if unneeded and (dry_run or all(map(images.remove, image.names or [image.id]))):
                    removed.append(image)
                    yield image
                    continue
        elif inventory.is_ours(image) and not needed and _only_below(inventory, image, recent, removed):
            recent.append(image)
        kept.update(one.id for one in inventory.below(image))

    if removed:
        size = format_size(inventory.size_of(removed))
        context.info("images_removed", f"Removing images {'would free' if dry_run else 'has freed'} {size}.")
    if recent:
        size = format_size(inventory.size_of([*removed, *recent]) - inventory.size_of(removed))
        message = f"Keeping {counted(len(recent), 'image')} that you have used lately, with {size}."
        context.info("images_kept", f"{message} --older-than 0 removes those too.")
    for path in () if dry_run else images.use.unfinished().iterdir():
        if not any(one.startswith(path.name) for one in inventory.all) and path.stat().st_mtime <= before:
            path.unlink(missing_ok=True)


def remove_unused_programs(context: Context, before: float, leaving: set[str], *, dry_run: bool) -> Iterator[str]:
    """The volumes with tools' programs go by the same rules as tools' images."""
    volumes, use = context.engine.volumes, context.engine.images.use
    for one in programs.listing(context):
        if one.is_current and (used := use.of(one.use_name)) and used.last > before:
            continue
        with use.unneeded([one.use_name]) as unneeded:
            if unneeded and (volumes.users(one.volume) <= leaving if dry_run else programs.remove(context, one)):
                yield one.volume


def _is_wanted(context: Context, image: Image, before: float, *, has_labs: bool) -> bool:
    """When the last lab has gone, so may the images of a project that was only tried."""
    uses = [use for name in image.names if (use := context.engine.images.use.of(name))]
    if not image.names or max([image.created, *(one.last for one in uses)]) <= before:
        return False
    return has_labs or kind_of(image) in _FOR_EVERY_PROJECT or any(one.regular for one in uses)


def _only_below(inventory: Inventory, image: Image, recent: list[Image], removed: list[Image]) -> bool:
    """Whether nothing but recent images holds it."""
    return all(one in recent or one in removed for one in inventory.whole if image in inventory.below(one))
