"""Python: pip, uv and Poetry. Every source shares one environment, outside the workspace."""

import posixpath
import re
import shlex
from typing import Any

from msgspec import Struct, field

from patchlab.detection.finding import Finding
from patchlab.detection.folder import Folder

TEST_GROUP = re.compile(r"tests?|testing|dev|develop|development", re.IGNORECASE)
# uv fetches Pythons from GitHub. Many networks that refuse that have a mirror of conda-forge.
_FROM_CONDA = """import asyncio, sys, rattler
records = asyncio.run(rattler.solve(["conda-forge"], ["python " + sys.argv[1], "python_abi * *_cp3[0-9][0-9]"],
                                    virtual_packages=rattler.VirtualPackage.detect()))
asyncio.run(rattler.install(records, sys.argv[2], show_progress=False))"""


class _Project(Struct, rename="kebab"):
    name: str = ""
    dependencies: list[str] = []
    optional_dependencies: dict[str, list[str]] = {}


class _Pyproject(Struct, rename="kebab"):
    project: _Project = field(default_factory=_Project)
    dependency_groups: dict[str, list[Any]] = {}
    build_system: dict[str, Any] = {}
    tool: dict[str, dict[str, Any]] = {}


def detect(folder: Folder) -> Finding | None:
    requirements = _requirement_files(folder)
    if not requirements and not folder.has("pyproject.toml", "setup.py"):
        return None
    file = folder.parse("pyproject.toml", _Pyproject)
    extras = [name for name in file.project.optional_dependencies if TEST_GROUP.fullmatch(name)]
    groups = [name for name in file.dependency_groups if TEST_GROUP.fullmatch(name)]
    poetry = file.tool.get("poetry")
    if folder.has("uv.lock"):
        flags = [*(f"--extra={name}" for name in extras), *(f"--group={name}" for name in groups)]
        manager, install = "uv", [shlex.join(["uv", "sync", "--frozen", "--inexact", *flags])]
    elif folder.has("poetry.lock") or poetry:
        # Poetry would write a lock file, and fails to install a project that is no package.
        command = shlex.join(["uv", "tool", "run", "poetry", "install", "-n", *(f"--extras={one}" for one in extras)])
        manager, install = "Poetry", [f"{command} || {command} --no-root"]
    else:
        manager, install = "pip", _pip(folder, file, requirements, extras, groups)

    lines = [*file.project.dependencies, *(line for text in requirements.values() for line in text.splitlines())]
    lines += [line for name in extras for line in file.project.optional_dependencies[name]]
    lines += [str(line) for name in groups for line in file.dependency_groups[name]]
    lines += list(poetry["dependencies"]) if poetry and isinstance(poetry.get("dependencies"), dict) else []
    names = {match[0].lower().replace("_", "-") for line in lines if (match := re.match(r"[\w.-]+", line.strip()))}

    test = None
    if folder.has("manage.py") and "pytest" not in names:
        test = "python manage.py test"
    elif "pytest" in {*names, *file.tool} or folder.has("tests", "test", "pytest.ini") or folder.files("test_*.py"):
        test = "python -m pytest"
        install.append("python -c 'import pytest' 2>/dev/null || uv pip install pytest")
    locks = ["pyproject.toml", "setup.py", "setup.cfg", "uv.lock", "poetry.lock", ".python-version", "requirements"]
    return Finding(
        manager,
        [choose_python(""), *install],
        [*locks, *_included(folder, requirements)],
        test,
        names,
        ignored=["__pycache__/", "*.egg-info/", ".pytest_cache/"],
        whole=bool(file.project.name or poetry or folder.has("setup.py")),
    )


def choose_python(version: str) -> str:
    """Shell that gives the environment this version, if it can be had. The first project to ask decides."""
    wanted = shlex.quote(version) if version else ""
    venv, prefix = 'uv venv --clear --seed "$VIRTUAL_ENV"', '"$HOME/.local/share/python"'
    ways = [
        'test -e "$VIRTUAL_ENV/chosen"',
        f'uv python find {wanted} 2>/dev/null | grep -qF "$VIRTUAL_ENV/"',
        f"{venv} --python={wanted}" if version else venv,
    ]
    if version:
        fetch = ["uv", "tool", "run", "--no-cache", "--from=py-rattler", "python", "-I", "-c", _FROM_CONDA]
        fetch.append(f"{version}.*" if version[0].isdigit() else version)
        ways.append(f"{{ {shlex.join(fetch)} {prefix} && {venv} --python={prefix}/bin/python; }}")
    return f'{" || ".join(ways)} || true\ntouch "$VIRTUAL_ENV/chosen"\nexport UV_PYTHON="$VIRTUAL_ENV/bin/python"'


def _included(folder: Folder, requirements: dict[str, str]) -> list[str]:
    """The requirement files, and those that they name in turn."""
    paths = list(requirements)
    for path in paths:
        names = re.findall(r"^(?:-[rc]|--requirement|--constraint)[ =]*(\S+)", folder.text(path), re.MULTILINE)
        found = {posixpath.normpath(posixpath.join(posixpath.dirname(path), name)) for name in names}
        paths += sorted(found - set(paths))
    return paths


def _requirement_files(folder: Folder) -> dict[str, str]:
    """Only those for running and testing, not for documentation or deployment."""

    def wanted(name: str) -> bool:
        words = set(re.split(r"[-_.]", name)) - {"requirements", "txt", "base", "common"}
        return all(map(TEST_GROUP.fullmatch, words))

    inner = folder.folder("requirements")
    return {name: folder.text(name) for name in folder.files("*requirements*.txt") if wanted(name)} | {
        f"requirements/{name}": inner.text(name) for name in inner.files("*.txt") if wanted(name)
    }


def _pip(
    folder: Folder, file: _Pyproject, requirements: dict[str, str], extras: list[str], groups: list[str]
) -> list[str]:
    pip = ["uv", "pip", "install"]
    install = []
    if folder.has("setup.py") or file.build_system or file.project.name:
        # The extras in a setup.py cannot be read without running it, and asking for missing ones does no harm.
        extras = extras if file.project.name else ["test", "tests", "testing", "dev"]
        editable = shlex.join([*pip, "--editable", f".[{','.join(extras)}]" if extras else "."])
        bare = shlex.join([*pip, "--requirement=pyproject.toml", *(f"--extra={name}" for name in extras)])
        # If the project cannot be built, its dependencies are still of use. Without a build system that is no fault.
        packaged = file.build_system or folder.has("setup.py")
        install.append(f"{editable} || {{ {bare}; {'false' if packaged else 'true'}; }}")
    install += [shlex.join([*pip, f"--requirement={name}"]) for name in requirements]
    # Installed as written, these would be copies, and edits to them would have no effect.
    local = re.findall(r"^\.[\w./-]*(?=\s*$|\[)", "\n".join(requirements.values()), re.MULTILINE)
    archives = (".whl", ".gz", ".zip")
    install += [shlex.join([*pip, "--no-deps", "--editable", path]) for path in local if not path.endswith(archives)]
    return install + ([shlex.join([*pip, *(f"--group={name}" for name in groups)])] if groups else [])
