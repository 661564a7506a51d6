"""Harbor's task folders, as Patchlab writes them: each builds its own image, and grades by named tests."""

import json
import shutil
import tomllib
from pathlib import Path
from typing import Any

from patchlab.bench import trees
from patchlab.bench.checks import test_name
from patchlab.bench.exchange.imported import ImportedTask, for_export
from patchlab.bench.history import locks_of
from patchlab.bench.task import Bundle, InvalidTask, Task, read_limited
from patchlab.detection.needs import detect
from patchlab.errors import name_some
from patchlab.evidence import replies, results
from patchlab.evidence.globs import RUNNER_FILES, TESTS
from patchlab.images.recipe import DEBIAN, env, prepare, run, tool_recipe
from patchlab.images.toolchains import toolchain_recipe
from patchlab.planning.services import add_task_services
from patchlab.sandbox.dependencies import InstallStep, install_script
from patchlab.tools.manifest import Manifest
from patchlab.verify import file_roles
from patchlab.verify.commands import read_command
from patchlab.verify.programs import build_files
from patchlab.verify.sandboxes import RUNNERS, check_script
from patchlab.workspace.checkout import write_files
from patchlab.workspace.ignores import literal, moved_rules
from patchlab.workspace.paths import matcher
from patchlab.workspace.store import RAW_ATTRIBUTES, Store, as_edits

_WORKSPACE = "/root/workspace"
_GIT = "git -c user.name=Patchlab -c user.email=patchlab@localhost"
_SOLVE = f'#!/bin/sh\ncd {_WORKSPACE} && git apply --whitespace=nowarn "$(dirname "$0")/oracle.patch"\n'
_TEST = f'#!/bin/sh\ncd {_WORKSPACE} && exec /opt/patchlab/tools/judge/bin/python -E "$(dirname "$0")/judge.py"\n'


def write_task(store: Store, bundle: Bundle, folder: Path) -> None:
    task, imported = bundle.task, for_export(store, bundle, from_root=False)
    if task.setup.recipe:
        raise InvalidTask("It needs the project's own recipe, which the export does not set up.")
    _write_environment(store, task, folder / "environment")
    _write_tests(store, task, trees.with_hidden_tests(store, bundle), folder / "tests")
    seconds = float((task.timeout or 3600) * len(task.commands) + 60)
    settings = [
        'schema_version = "1.4"',
        f"[metadata]\npatchlab = {json.dumps(imported.metadata)}",  # JSON's ASCII strings are TOML's too.
        f"[verifier]\ntimeout_sec = {seconds}",
        "[agent]\ntimeout_sec = 1800.0",
        "[environment]\nbuild_timeout_sec = 3600.0",
    ]
    (folder / "solution").mkdir()
    for name, content in {
        "task.toml": ("\n\n".join(settings) + "\n").encode(),
        "instruction.md": imported.prompt.encode(),
        "solution/oracle.patch": imported.oracle,
        "solution/solve.sh": _SOLVE.encode(),
        "tests/hidden_tests.patch": imported.hidden_tests,
        "tests/test.sh": _TEST.encode(),
    }.items():
        (folder / name).write_bytes(content)
        (folder / name).chmod(0o755 if name.endswith(".sh") else 0o644)


def _write_environment(store: Store, task: Task, folder: Path) -> None:
    setup = task.setup
    needs = detect(store, setup.tree, [""], setup.ignore_detected)
    add_task_services(needs, store, setup.tree, setup.ignore_detected)
    needs.packages |= set(setup.requirements.system_packages)
    if services := {*needs.services, *setup.requirements.services}:
        raise InvalidTask(f"It needs {name_some(services)} beside it, which the export does not set up.")
    base = setup.image or DEBIAN
    manifest = Manifest(name="task", display_name="Task", base_image=base, image_user="root", launch_command=("sh",))
    recipes = [
        tool_recipe(manifest, base, store.context.configuration.ca_certificates),
        toolchain_recipe(base, manifest, needs),
    ]
    ignored = [rule for one in needs.projects for rule in moved_rules(one.finding.ignored, "", one.folder.at)]
    steps = [InstallStep(one.folder.at, one.finding.install, {}) for one in needs.projects if setup.install]
    locks = locks_of(store, setup.tree, setup)
    own_locks = [
        c for c in store.changes(task.base, setup.tree) if c.new and {c.path, c.path.rpartition("/")[0]} & locks
    ]
    commit = f"git init -q; git add -Af; {_GIT} commit -qm Base; cp /opt/patchlab/ignored .git/info/exclude"
    install = f"sh /opt/patchlab/install.sh{'' if task.installed else ' || :'}; git checkout -q .; git clean -fdq"
    lines = [
        f"FROM {base}",
        *(line for recipe in recipes for line in recipe.steps.splitlines() if line and not line.startswith("#")),
        prepare("pip_tool", "judge", "3.11", "msgspec", "pathspec"),
        *(env(name, value) for name, value in setup.requirements.environment_variables.items()),
        f"WORKDIR {_WORKSPACE}",
        "COPY workspace/ ./",
        "COPY install.sh ignored /opt/patchlab/",
        run(["sh", "-ec", commit]),
        *(["COPY locks/ ./"] if own_locks else []),
        run(["sh", "-ec", install]),
    ]
    (folder / "workspace").mkdir(parents=True)
    write_files(store, folder / "workspace", store.changes(store.empty_tree, task.base))
    write_files(store, folder / "locks", [change._replace(old=None) for change in own_locks])
    for name, content in (recipes[0].files | recipes[1].files).items():
        (folder / name).write_bytes(content)
    (folder / "ignored").write_text("\n".join([*ignored, ""]))
    (folder / "install.sh").write_text(install_script(_WORKSPACE, steps))
    (folder / "Dockerfile").write_text("\n".join([*lines, ""]))


def _write_tests(store: Store, task: Task, hidden: str, folder: Path) -> None:
    """The judge puts back every test and runner file, and deletes those that the agent has added."""
    infos = [read_command(store, hidden, command) for command in task.commands]
    scripts = {literal(path) for one in infos for path in one.scripts}
    rules = build_files(text for one in infos for text in one.texts)
    globs = [*TESTS.split(), *RUNNER_FILES.split(), *file_roles.SETTINGS, *rules, *sorted(scripts)]
    globs += [f"!{glob}" for glob in task.code]
    is_guarded, changed = matcher(globs), as_edits(store.changes(task.base, hidden))
    if mixed := [path for path in changed if path.endswith(".rs") and not is_guarded(path)]:
        raise InvalidTask(f"Its tests share a file with its code, which the export cannot part: {name_some(mixed)}.")
    guarded = [
        change
        for change in store.changes(store.empty_tree, hidden)
        if change.path in changed or is_guarded(change.path)
    ]
    shutil.copytree(RUNNERS, folder / "runners", ignore=shutil.ignore_patterns("__pycache__"))
    for number, command in enumerate(task.commands):
        (folder / "runners" / f"check-{number}").write_text(check_script(command))
    with (folder / "guarded.tar").open("wb") as file:
        tree = store.edit(store.empty_tree, as_edits(guarded))
        # Without these, the project's own attributes could leave files out, or change them.
        (store.path / "info" / "attributes").write_text(f"{RAW_ATTRIBUTES}* -export-ignore -export-subst\n")
        store.git.run("archive", "--format=tar", tree, stdout=file)
    (folder / "patchlab" / "evidence").mkdir(parents=True)
    for module in (replies, results):
        shutil.copy(str(module.__file__), folder / "patchlab" / "evidence")
    shutil.copyfile(Path(__file__).with_name("harbor_judge.py"), folder / "judge.py")
    config = {
        "globs": globs,
        "deleted": [path for path, entry in changed.items() if entry is None],
        "timeout": task.timeout or 3600,
        "commands": [(test_name(task, number, ""), one.text) for number, one in enumerate(task.commands)],
        "expected": [*task.fail_to_pass, *task.pass_to_pass],
    }
    (folder / "orders.json").write_text(json.dumps(config, indent=1))


def settings_of(folder: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_limited(folder / "task.toml").decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InvalidTask(f"task.toml is malformed: {error}.") from error


def _prompt(folder: Path) -> str:
    return read_limited(folder / "instruction.md").decode("utf-8-sig", "replace")


def read_task(folder: Path) -> ImportedTask:
    """A native Harbor task has no patches until harbor_scripts.py has run it."""
    metadata = settings_of(folder).get("metadata")
    if not (isinstance(metadata, dict) and "patchlab" in metadata):
        return ImportedTask(folder.name, _prompt(folder), b"", b"", files=folder)
    hidden, oracle = (read_limited(folder / name) for name in ("tests/hidden_tests.patch", "solution/oracle.patch"))
    files = folder / "environment" / "workspace"
    return ImportedTask(folder.name, _prompt(folder), hidden, oracle, files=files, metadata=str(metadata["patchlab"]))
