"""Everything that a workspace's projects need, put together."""

import difflib
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

from patchlab.detection import compiled, native, node, php, python, ruby, services, versions
from patchlab.detection.finding import Finding
from patchlab.detection.folder import Folder
from patchlab.detection.services import Service
from patchlab.errors import name_some
from patchlab.workspace.paths import ancestors, below
from patchlab.workspace.store import Store

_DETECTORS: dict[str, Callable[[Folder], Finding | None]] = {
    "python": python.detect,
    "node": node.detect,
    "php": php.detect,
    "go": compiled.detect_go,
    "rust": compiled.detect_rust,
    "ruby": ruby.detect,
    "java": compiled.detect_java,
    "c": native.detect_c,
    "make": native.detect_make,
}
LANGUAGES = tuple(_DETECTORS)
_CHOSEN = ("python", "node", "rust", "go")  # The languages whose version can be chosen.
# Where a repository that holds several projects tends to keep them.
_PARTS = ("backend", "frontend", "server", "client", "api", "web", "app", "ui")
# A subfolder without one of these is not worth the detectors' time.
_PROJECT_FILES = (
    *("pyproject.toml", "setup.py", "Pipfile", "requirements.txt", "requirements-dev.txt", "requirements"),
    *("package.json", "composer.json", "go.mod", "go.work", "Cargo.toml", "Gemfile", "pom.xml"),
    *("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"),
    *("CMakeLists.txt", "meson.build", "configure.ac", "Makefile"),
)
# Folders whose project files are not those of the repository's own code.
_NOT_PROJECTS = re.compile(
    r"[._].*|(?:.*[-_.])?(?:examples?|samples?|demos?|fixtures?|docs?|documentation|website|site|tests?|testing|specs?"
    r"|testdata|e2e|bench(?:es|marks?)?|perf|fuzz(?:ing)?|templates?|tutorials?|playground|vendor(?:ed)?|node_modules"
    r"|third[-_]?party|3rdparty|extern(?:al)?|deps|contrib|dist|build|v?env)|(?:examples?|tests?|docs?)[-_.].*",
    re.IGNORECASE,
)
_MOST_PROJECTS = 12  # In the subfolders of one source. Each is installed before the tool starts.
_MOST_EXAMINED = 30  # Subfolders with project files of their own. Reading each takes a process or a few.
_MOST_DESCRIBED = 15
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
    pin: versions.Pin | None = None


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
        for one in self.projects[:_MOST_DESCRIBED]:
            version = f" {one.finding.version}" if one.finding.version and one.language in _CHOSEN else ""
            tests = "its members have the tests" if any(one.finding.members.values()) else "no tests found"
            tests = f"tests run with `{one.finding.test}`" if one.finding.test else tests
            yield f"Detected {one.language}{version} ({one.finding.manager}) in {one.folder.at or '.'}; {tests}"
        if more := self.projects[_MOST_DESCRIBED:]:
            yield f"Detected {len(more)} more, which `patchlab init --json` lists"
        for language, pin in {(one.language, one.pin): 0 for one in self.projects if one.pin}:
            if language not in _CHOSEN:
                yield f"{pin.file} asks for {language} {pin.version}, but the sandbox gets the image's version"
            elif pin.version != self.toolchains[language]:
                yield f"{pin.file} asks for {language} {pin.version}, but the sandbox gets {self.toolchains[language]}"
        if self.packages or self.suggested:
            yield f"System packages: {', '.join(sorted(self.packages | self.suggested))}"
        yield from services.describe(self.services)


def detect(store: Store, tree: str, mounts: Sequence[str], ignore: Collection[str]) -> Needs:
    """`ignore` names the languages, packages and services to pass over."""
    needs = Needs()
    for at in mounts:
        root = Folder(store, at, store.entries(store.subtree(tree, at)))
        needs.projects += _projects(root, ignore)
    _share_pinned_python(needs.projects)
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


def _share_pinned_python(projects: list[Project]) -> None:
    """The first Python project makes the environment, so it must know of a later one's pin."""
    pythons = [one for one in projects if one.language == "python"]
    if (pins := [one.pin for one in pythons if one.pin]) and not (first := pythons[0]).pin:
        install = [python.choose_python(pins[0].version), *first.finding.install]
        projects[projects.index(first)] = replace(first, finding=replace(first.finding, install=install))


def _projects(root: Folder, ignore: Collection[str]) -> list[Project]:
    """A source's own projects, their members, and the independent projects in its subfolders."""
    found = _projects_in(root, [])
    # Beside a project at the root, only the first level is searched, and a project there needs tests or a usual name.
    main = any(one.finding.test or one.finding.whole for one in found)
    inner = root.walk(lambda path: not _NOT_PROJECTS.fullmatch(path.rpartition("/")[2]), 1 if main else 3)
    passed_over, room, examined = [], _MOST_PROJECTS, 0
    for path, folder in inner.items():
        if not folder.has(*_PROJECT_FILES):
            continue
        is_part = any(_covers(one, one.language, folder) for one in found)
        if not is_part and (examined := examined + 1) > _MOST_EXAMINED:
            passed_over.append(folder.at)
            continue
        more = [one for one in _projects_in(folder, found) if one.language not in ignore]
        if not more or (main and path not in _PARTS and not any(one.finding.test for one in more)):
            continue
        if (room := room - 1) < 0:
            passed_over.append(folder.at)
        else:
            found += more
    if passed_over:
        root.store.context.warn(
            "too_many_projects",
            f"Too many subfolders hold projects, so these are not set up: {name_some(passed_over)}. "
            "Give the ones that you need as sources.",
        )
    if not any(one.finding.test for one in found) and (finding := native.detect_make(root)):
        found.append(Project("make", root, finding))
    return [one for one in found if one.language not in ignore]


def _projects_in(folder: Folder, earlier: Sequence[Project]) -> list[Project]:
    found: list[Project] = []
    for language, detector in _DETECTORS.items():
        if language == "make" or any(_covers(one, language, folder) for one in (*earlier, *found)):
            continue
        if finding := detector(folder):
            if pin := versions.pinned(folder, language):
                install = [versions.check(language, pin), *finding.install]
                finding = replace(finding, version=pin.version, install=install)
            found.append(Project(language, folder, finding, pin))
            found += [
                Project(language, folder.folder(path), Finding(finding.manager, [], [], test))
                for path, test in finding.members.items()
                if test
            ]
    return found


def _covers(project: Project, language: str, folder: Folder) -> bool:
    """Whether a language's files in the folder are a part of the project."""
    finding = project.finding
    if (path := below(folder.at, project.folder.at)) is None:
        return False
    if language == "c":  # A package's C is an extension, which the package builds itself.
        return bool(finding.test and (finding.whole or path)) or project.language == "c"
    return language == project.language and (
        finding.whole or any(one in finding.members for one in (path, *ancestors(path)))
    )
