"""What one language's files in one folder say that the project needs."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Finding:
    manager: str
    install: Sequence[str]  # Lines of shell, run in the folder by the sandbox's user.
    locks: Sequence[str]  # The paths in the folder whose change means installing again.
    test: str | None
    dependencies: Collection[str] = ()  # Names in lower case, which may call for a package or a service.
    version: str = ""  # Of the toolchain, where it can be chosen.
    packages: Sequence[str] = ()
    suggested: Sequence[str] = ()  # Packages to install if the distribution has them.
    ignored: Sequence[str] = ()  # Ignore rules for what installing and testing put in the folder.
    whole: bool = True  # False if the folder's parts may be projects of their own.
    members: Mapping[str, str | None] = field(default_factory=dict)  # A workspace's folders, and their own tests.
