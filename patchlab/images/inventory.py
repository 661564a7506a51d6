"""Patchlab's images among all of Podman's: which they are, and how much room each takes."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile

from patchlab.context import Context
from patchlab.engine.container_request import STATE_LABEL
from patchlab.engine.image_use import OWN_PREFIX
from patchlab.engine.images import Image
from patchlab.images.cache import BASE_LABEL, KIND_LABEL, tool_states


class Inventory:
    def __init__(self, context: Context) -> None:
        images, self._state = context.engine.images, str(context.state)
        self._unfinished = tuple(path.name for path in images.use.unfinished().iterdir())
        self.whole = images.listing()
        self.all = {one.id: one for one in self.whole}  # With the steps of this state folder's builds.
        for image in self.whole:
            if image.labels.get(STATE_LABEL) == self._state or image.id.startswith(self._unfinished):
                while image.parent and image.parent not in self.all and (step := images.find(image.parent)):
                    image = self.all[step.id] = step
            elif image.parent not in self.all:  # Asking for every step is slow, and its base is all that matters.
                self.all[image.id] = replace(image, parent=image.labels.get(BASE_LABEL, ""))
        self.whole = [self.all[one.id] for one in self.whole]

    def shown(self) -> list[Image]:
        """Those of other state folders too, since they serve this one as well."""
        return [one for one in self.whole if self.is_ours(one) or (one.names and kind_of(one) != "unfinished")]

    def is_ours(self, image: Image) -> bool:
        """Whether this state folder made it, and the user has given it no name."""
        if not all(name.startswith(OWN_PREFIX) for name in image.names):
            return False
        if not image.names and image.id.startswith(self._unfinished):
            return True
        parent = self.all.get(image.parent)
        # An image that somebody builds on one of ours has the same labels.
        inherited = parent and _own_labels(parent) == _own_labels(image) and kind_of(image) != "dependencies"
        return image.labels.get(STATE_LABEL) == self._state and bool(image.names or not inherited)

    def below(self, image: Image) -> Iterator[Image]:
        """The images that it is built on, nearest first."""
        while image.parent in self.all:
            image = self.all[image.parent]
            yield image

    def own_sizes(self, images: list[Image]) -> dict[str, int]:
        """What each adds to the image that it is built on. A step that several share counts for the oldest."""
        sizes, counted = {}, set[str]()
        for image in sorted(images, key=lambda one: one.created):
            steps = {image.id, *(one.id for one in takewhile(lambda one: not one.names, self.below(image)))}
            sizes[image.id] = sum(map(self._layer_size, steps - counted))
            counted |= steps
        return sizes

    def size_of(self, images: list[Image]) -> int:
        """What removing all of them would free. A layer counts once, and only if no other image has it."""
        layers = {one.id for image in images for one in (image, *self.below(image))}
        gone = {one.id for one in images}
        layers -= {one.id for other in self.whole if other.id not in gone for one in (other, *self.below(other))}
        return sum(map(self._layer_size, layers))

    def _layer_size(self, image: str) -> int:
        parent = self.all.get(self.all[image].parent)
        return max(0, self.all[image].size - (parent.size if parent else 0))


def kind_of(image: Image) -> str:
    return image.labels.get(KIND_LABEL, "tool" if tool_states(image) else "unfinished")


def _own_labels(image: Image) -> dict[str, str]:
    return {name: value for name, value in image.labels.items() if "patchlab." in name}
