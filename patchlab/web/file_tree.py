"""A review's files as a tree of folders."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from patchlab.api.review import ReviewedFile

_DEEPEST = 20  # The rest of a deeper path counts as the file's name.


@dataclass
class Folder:
    name: str
    folders: dict[str, "Folder"] = field(default_factory=dict)
    files: list[tuple[str, ReviewedFile]] = field(default_factory=list)

    def entries(self) -> "list[tuple[str, Folder | ReviewedFile]]":
        """In git's order, which is that of the diffs. A folder that holds only a folder is joined with it."""
        found: list[tuple[str, Folder | ReviewedFile]] = [*self.files]
        for name, folder in self.folders.items():
            while not folder.files and len(folder.folders) == 1:
                (folder,) = folder.folders.values()
                name += f"/{folder.name}"
            found.append((f"{name}/", folder))
        return sorted(found, key=lambda entry: entry[0])


def trees_of(files: Sequence[ReviewedFile]) -> list[Folder]:
    """One for each repository, named by its root."""
    roots: dict[str, Folder] = {}
    for file in files:
        folder = roots.setdefault(file.repository, Folder(file.repository))
        *parents, name = file.path.split("/", _DEEPEST)
        for parent in parents:
            folder = folder.folders.setdefault(parent, Folder(parent))
        folder.files.append((name, file))
    return [*roots.values()]
