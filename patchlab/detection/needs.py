"""Everything that a workspace's projects need, put together."""

import difflib
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field

from patchlab.detection import compiled, node, php, python, ruby, services
from patchlab.detection.finding import Finding
from patchlab.detection.folder import Folder
from patchlab.detection.services import Service
from patchlab.workspace.store import FOLDER, Store

_DETECTORS: dict[str, Callable[[Folder], Finding | None]] = {
    "python": python.detect,
    "node": node.detect,
    "php": php.detect,
    "go": compiled.detect_go,
    "rust": compiled.detect_rust,
    "ruby": ruby.detect,
    "java": compiled.detect_java,
}
LANGUAGES = tuple(_DETECTORS)
# Where a repository that holds several projects tends to keep them.
_PARTS = ("backend", "frontend", "server", "client", "api", "web", "app", "ui")
_NATIVE = {
    "psycopg": ["libpq-dev"],
    "psycopg2": ["libpq-dev"],
    "pg": ["libpq-dev"],
    "mysqlclient": ["default-libmysqlclient-dev"],
    "mysql2": ["default-libmysqlclient-dev"],
    "python-magic": ["libmagic-dev"],
    "python-ldap": ["libldap-dev", "libsasl2-dev"],
    "pycairo": ["libcairo2-dev"],
    "openssl": ["libssl-dev"],
    "reqwest": ["libssl-dev"],
    "rails": ["libyaml-dev"],
}


@dataclass(frozen=True)
class Project:
    language: str
    folder: Folder
    finding: Finding


@dataclass
class Needs:
    projects: list[Project] = field(default_factory=list)
    packages: set[str] = field(default_factory=set)
    suggested: set[str] = field(default_factory=set)
    services: dict[str, Service] = field(default_factory=dict)
    wanted: dict[str, str] = field(default_factory=dict)  # Toolchains that need no project. A version may be empty.

    @property
    def toolchains(self) -> dict[str, str]:
        """Language to version. The first that is asked for wins, and `wanted` comes before the projects."""
        asked = [*self.wanted.items(), *((one.language, one.finding.version) for one in self.projects)]
        return dict.fromkeys(sorted(dict(asked)), "") | {name: version for name, version in reversed(asked) if version}

    @property
    def tests(self) -> list[tuple[str, str]]:
        """Each test command, and its folder."""
        return [(one.finding.test, one.folder.at) for one in self.projects if one.finding.test]

    def describe(self) -> Iterator[str]:
        for one in self.projects:
            version = f" {one.finding.version}" if one.finding.version else ""
            tests = f"tests run with `{one.finding.test}`" if one.finding.test else "no tests found"
            yield f"Detected {one.language}{version} ({one.finding.manager}) in {one.folder.at or '.'}; {tests}"
        if self.packages or self.suggested:
            yield f"System packages: {', '.join(sorted(self.packages | self.suggested))}"
        yield from services.describe(self.services)


def detect(store: Store, tree: str, mounts: Sequence[str], ignore: Collection[str]) -> Needs:
    """`ignore` names the languages, packages and services to pass over."""
    needs = Needs()
    for at in mounts:
        root = Folder(store, at, store.entries(store.subtree(tree, at)))
        parts = [root.folder(name) for name in _PARTS if root.has(name) and root.entries[name].mode == FOLDER]
        for language, detector in _DETECTORS.items():
            if language in ignore:
                continue
            found = [(root, top := detector(root))]
            found += [] if top and top.whole else [(one, detector(one)) for one in parts]
            needs.projects += [Project(language, folder, finding) for folder, finding in found if finding]
    names = {name for one in needs.projects for name in one.finding.dependencies}
    for service in services.from_dependencies(names):
        needs.services.setdefault(service.kind, service)
    needs.packages = {name for one in needs.projects for name in one.finding.packages}
    needs.packages |= {package for name in names for package in _NATIVE.get(name, ())}
    needs.packages -= set(ignore)
    needs.suggested = {name for one in needs.projects for name in one.finding.suggested} - needs.packages - set(ignore)
    needs.services = {kind: service for kind, service in needs.services.items() if kind not in ignore}
    for name in sorted(ignore):
        if meant := difflib.get_close_matches(name.lower(), [*needs.toolchains, *needs.services], cutoff=0.75):
            store.context.warn(
                "ignored_name_unknown",
                f"ignore_detected names {name!r}, but {meant[0]} is still set up. Is that what it means?",
            )
    return needs
