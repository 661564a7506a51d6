"""Keeping package managers' downloads from one install of a project to the next.

They are in the last install's image already, so they need no storage of their own, and go when that image goes.
"""

import shlex
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from msgspec import Struct

from patchlab.context import Context
from patchlab.records.storage import cache_key, read_cached, write_record
from patchlab.sandbox.spec import SandboxSpec

_FORMAT = 1
_EARLIER = "/mnt/patchlab-earlier"
_MOST_INSTALLS = 10  # Then a project starts afresh, since no manager drops the versions that it no longer needs.
_CACHES = """
    .cache/uv .cache/pip .cache/pypoetry .cache/pdm .cache/pipenv .npm/_cacache .cache/yarn .yarn/berry/cache
    .local/share/pnpm/store .bun/install/cache .cache/composer go/pkg/mod .cargo/registry
"""


class _LastInstall(Struct, frozen=True):
    image: str  # By name, so that it counts as used.
    installs: int  # How many have added to its caches.


@dataclass(frozen=True)
class Downloads:
    path: Path
    last: _LastInstall | None

    @classmethod
    def of(cls, context: Context, project: str, *, afresh: bool) -> Self:
        """Only installs with the same `project` share them: an install script can write anything there."""
        path = context.state_subfolder("cache") / f"downloads-{cache_key(project)}.json"
        last = None if afresh else read_cached(path, _LastInstall, _FORMAT)
        usable = last and last.installs < _MOST_INSTALLS and context.engine.images.find(last.image)
        return cls(path, last if usable else None)

    def script(self, home: str) -> str:
        """Half a cache would be worse than none."""
        return f"""for cache in {" ".join(_CACHES.split())}; do
            to={shlex.quote(home)}/$cache
            if [ -d "{_EARLIER}$to" ] && ! [ -e "$to" ]; then
                {{ mkdir -p "${{to%/*}}" && cp -a "{_EARLIER}$to" "$to"; }} || {{ chmod -R u+w "$to"; rm -rf "$to"; }}
            fi
        done 2>/dev/null\n"""

    def mounted_in(self, installer: SandboxSpec) -> SandboxSpec:
        return replace(installer, images={_EARLIER: self.last.image}) if self.last else installer

    def note_install(self, image: str) -> None:
        write_record(self.path, _LastInstall(image, self.last.installs + 1 if self.last else 1), _FORMAT)
