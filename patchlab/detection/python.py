"""Python: pip, uv, Poetry, PDM and Pipenv. Every source shares one environment, outside the workspace."""

import posixpath
import re
import shlex
from collections.abc import Iterable
from typing import Any

from msgspec import Struct, field

from patchlab.detection.finding import Finding
from patchlab.detection.folder import Folder
from patchlab.detection.versions import WARNING, pinned
from patchlab.workspace.paths import join

TEST_GROUP = re.compile(
    r"(?:(?:unit[-_]?)?tests?|testing|pytest|dev|develop|development)(?:[-_]dep(?:s|endencies))?", re.IGNORECASE
)
_PYTEST = "python -m pytest"
_TEST_FOLDERS = ("tests", "test", "testing")
_LOCKS = ("pyproject.toml", "setup.py", "setup.cfg", "Pipfile", ".python-version", "requirements")
# uv fetches Pythons from GitHub. Many networks that refuse that have a mirror of conda-forge.
_FROM_CONDA = """import asyncio, sys, rattler
machine = rattler.VirtualPackage.detect()
records = asyncio.run(rattler.solve(["conda-forge"], ["python " + sys.argv[1]], virtual_packages=machine))
asyncio.run(rattler.install(records, sys.argv[2], show_progress=False))"""


class _Project(Struct, rename="kebab"):
    name: str = ""
    requires_python: str = ""
    dependencies: list[str] = []
    optional_dependencies: dict[str, list[str]] = {}


class _Pyproject(Struct, rename="kebab"):
    project: _Project = field(default_factory=_Project)
    dependency_groups: dict[str, list[Any]] = {}
    build_system: dict[str, Any] = {}
    tool: dict[str, dict[str, Any]] = {}


def detect(folder: Folder) -> Finding | None:
    requirements = _requirement_files(folder)
    if not requirements and not folder.has("pyproject.toml", "setup.py", "Pipfile"):
        return None
    file = folder.parse("pyproject.toml", _Pyproject)
    members = folder.members("pyproject.toml")
    files = {"": file} | {path: one.parse("pyproject.toml", _Pyproject) for path, one in members.items()}
    extras = sorted({name for one in files.values() for name in _for_tests(one.project.optional_dependencies)})
    groups = sorted({name for one in files.values() for name in _for_tests(one.dependency_groups)})
    lines = [line for one in files.values() for line in _dependencies(one)]
    lines += [line for text in requirements.values() for line in text.splitlines()]
    if folder.has("uv.lock") or members:
        flags = ["--frozen"] * folder.has("uv.lock") + ["--inexact"] + ["--all-packages"] * bool(members)
        flags += [*(f"--extra={name}" for name in extras), *(f"--group={name}" for name in groups)]
        manager, install = "uv", [shlex.join(["uv", "sync", *flags])]
    elif folder.has("poetry.lock") or file.tool.get("poetry"):
        flags = [f"--with={name}" for name in _for_tests([*_table(file.tool, "poetry", "group"), *groups])]
        command = shlex.join(
            ["uv", "tool", "run", "poetry", "install", "-n", *flags, *(f"--extras={one}" for one in extras)]
        )
        # Poetry fails to install a project that is no package.
        manager, install = "Poetry", [f"{command} || {command} --no-root"]
    elif folder.has("pdm.lock"):
        flags = [f"--group={name}" for name in extras]
        command = shlex.join(["uv", "tool", "run", "pdm", "install", "--frozen-lockfile", *flags])
        # PDM itself stops working whenever a new release of one of its own dependencies does not suit it.
        instead = [f"echo '{WARNING}PDM failed, so the versions installed are not those of pdm.lock.'"]
        instead += _pip(folder, file, {}, extras, groups)
        manager, install = "PDM", [f"{command} || {{ {'; '.join(instead)}; }}"]
    elif folder.has("Pipfile"):
        lines += folder.text("Pipfile").splitlines()
        command = "sync" if folder.has("Pipfile.lock") else "install --skip-lock"
        manager, install = "Pipenv", [f"uv tool run pipenv {command} --dev", *_pip(folder, file, {}, extras, groups)]
    else:
        manager, install = "pip", _pip(folder, file, requirements, extras, groups)

    names = _names(lines)
    # The lists of task runners serve where the project's own do not name the test runner.
    if "pytest" not in names and (listed := _task_runners_lists(folder, file)):
        install.append(shlex.join(["uv", "pip", "install", *listed]))
        names |= _names(listed)
        requirements |= {one.partition("=")[2]: "" for one in listed if one.startswith("--requirement=")}
    tests = {path: _test(one, files[path], _names(_dependencies(files[path]))) for path, one in members.items()}
    test = _test(folder, file, names)
    if any(tests.values()):
        test = next((f"{_PYTEST} {name}" for name in _TEST_FOLDERS if folder.has(name)), None)
    if any(one and one.startswith(_PYTEST) for one in (test, *tests.values())):
        install.append("python -c 'import pytest' 2>/dev/null || uv pip install pytest")
    pin = pinned(folder, "python")
    allowed = ",".join(dict.fromkeys(filter(None, (one.project.requires_python for one in files.values()))))
    return Finding(
        manager,
        [choose_python(pin.version if pin else "".join(re.findall(r"[0-9<>=!~.,*]", allowed))), *install],
        [
            *_LOCKS,
            *folder.files("uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock"),
            *(join(path, "pyproject.toml") for path in members),
            *_included(folder, requirements),
        ],
        test,
        names,
        ignored=["__pycache__/", "*.egg-info/", ".pytest_cache/", "/.pdm-python"],
        whole=bool(file.project.name or file.tool.get("poetry") or folder.has("setup.py")),
        members=tests,
    )


def _test(folder: Folder, file: _Pyproject, names: set[str]) -> str | None:
    if folder.has("manage.py") and not names & {"pytest", "pytest-django"}:
        return "python manage.py test"
    if "pytest" in {*names, *file.tool} or folder.files("pytest.ini", "conftest.py", "test_*.py", "*_test.py"):
        return _PYTEST
    if file.project.name or folder.has("setup.py"):
        inner = folder.walk(lambda path: not path.startswith("."), 1).values()
        return _PYTEST if any(one.has(*_TEST_FOLDERS) for one in (folder, *inner)) else None
    # The requirements may be only those of another language's scripts.
    inner = folder.walk(lambda path: path.partition("/")[0] in _TEST_FOLDERS, 3).values()
    return _PYTEST if any(one.files("*.py") for one in inner) else None


def _for_tests(names: Iterable[str]) -> list[str]:
    return [name for name in names if TEST_GROUP.fullmatch(name)]


def _names(lines: Iterable[str]) -> set[str]:
    return {match[0].lower().replace("_", "-") for line in lines if (match := re.match(r"\w[\w.-]*", line.strip()))}


def _table(data: Any, *keys: str) -> dict[str, Any]:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}


def _strings(table: dict[str, Any], *keys: str) -> list[str]:
    return [one for key in keys if isinstance(table.get(key), list) for one in table[key] if isinstance(one, str)]


def _dependencies(file: _Pyproject) -> list[str]:
    """Those that are installed for running and testing."""
    lines = [*file.project.dependencies, *_table(file.tool, "poetry", "dependencies")]
    lines += _table(file.tool, "poetry", "dev-dependencies")
    for name in _for_tests(_table(file.tool, "poetry", "group")):
        lines += _table(file.tool, "poetry", "group", name, "dependencies")
    lines += _strings(file.project.optional_dependencies, *_for_tests(file.project.optional_dependencies))
    groups = _for_tests(file.dependency_groups)
    for name in groups:
        included = {
            str(one.get("include-group")) for one in file.dependency_groups.get(name, ()) if isinstance(one, dict)
        }
        groups += sorted(included - set(groups))
    return lines + _strings(file.dependency_groups, *groups)


def _task_runners_lists(folder: Folder, file: _Pyproject) -> list[str]:
    """What Hatch, PDM, uv and tox would install for the tests, as arguments of `pip install`."""
    lines, extras = _strings(_table(file.tool, "uv"), "dev-dependencies"), []
    pdm = _table(file.tool, "pdm", "dev-dependencies")
    lines += _strings(pdm, *_for_tests(pdm))
    hatch = _table(file.tool, "hatch", "envs") | _table(folder.parse("hatch.toml", dict), "envs")
    tables = [_table(hatch, name) for name in ("default", "hatch-test", *_for_tests(hatch))]
    tables += [_table(one, "env_run_base") for one in (_table(file.tool, "tox"), folder.parse("tox.toml", dict))]
    if section := re.search(r"(?ms)^\[testenv\]\s*$(.*?)(?=^\[|\Z)", folder.text("tox.ini")):
        values = re.findall(r"(?m)^(deps|extras)[ \t]*=(.*(?:\n[ \t#\r].*|\n$)*)", section[1])
        tables.append({key: re.sub(r"(?m)(?:^|\s)#.*", "", value).splitlines() for key, value in values})
    for table in tables:
        lines += _strings(table, "dependencies", "extra-dependencies", "deps")
        extras += _strings(table, "features", "extras")
    extras = [name for line in extras if ":" not in line for name in re.findall(r"\w[\w.-]*", line)]
    found = [f"--editable=.[{','.join(extras)}]"] if extras else []
    for line in (re.sub(r"\{tox(?:inidir|_root)\}/", "", line).strip() for line in lines):
        if named := re.fullmatch(r"-r\s*([\w./-]+)", line):
            found.append(f"--requirement={named[1]}")
        elif re.fullmatch(r"\w[^:{]*", line):  # The rest are options, or are meant for some environments only.
            found.append(line)
    return found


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

    found = {name: folder.text(name) for name in folder.files("*requirements*.txt") if wanted(name)}
    places = {"requirements": "*.txt"}
    if found or folder.has("pyproject.toml", "setup.py"):
        places |= dict.fromkeys(_TEST_FOLDERS, "*requirements*.txt")
    for place, inner in folder.walk(places.__contains__, 1).items():
        found |= {f"{place}/{name}": inner.text(name) for name in inner.files(places[place]) if wanted(name)}
    return found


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
