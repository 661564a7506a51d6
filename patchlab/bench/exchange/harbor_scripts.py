"""Importing a native Harbor task, which has an image and two scripts instead of a base and patches."""

import posixpath
import shlex
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct, field

from patchlab.bench import trees
from patchlab.bench.agent_session import run_agent_session
from patchlab.bench.agents import Agent, AgentSetup, files_of
from patchlab.bench.environments import ScratchStore
from patchlab.bench.exchange.harbor import settings_of
from patchlab.bench.exchange.imported import ImportedTask
from patchlab.bench.task import Bundle, InvalidTask, Setup, Task, read_limited
from patchlab.detection.needs import LANGUAGES
from patchlab.engine.container_request import ContainerRequest
from patchlab.engine.images import Image
from patchlab.evidence.report import Command
from patchlab.images.cache import KIND_LABEL, ensure_image
from patchlab.images.project import ensure_own_image
from patchlab.images.recipe import Recipe, run
from patchlab.records.lab import Options
from patchlab.sandbox.archives import save_files
from patchlab.settings.configuration import check_image_name
from patchlab.settings.own_recipe import OwnRecipe
from patchlab.tools.discovery import discover
from patchlab.workspace.store import FOLDER, Entry

_FILES_BYTES = 2**30
_TESTS = ".harbor/tests"
# pytest's results are collected as usual. If there are none, the reward decides.
_CHECK = (
    f"rm -rf /tests/* /logs/verifier/*; cp -R {_TESTS}/. /tests; bash /tests/test.sh; "
    r"grep -qE '^1(\.0*)?\s*$' /logs/verifier/reward.txt"
)


class _Limit(Struct):
    timeout_sec: float = 600


class _Environment(Struct):
    docker_image: str | None = None
    workdir: str | None = None

    def __post_init__(self) -> None:
        if self.docker_image:
            check_image_name(self.docker_image)


class _Settings(Struct):
    agent: _Limit = field(default_factory=_Limit)
    verifier: _Limit = field(default_factory=_Limit)
    environment: _Environment = field(default_factory=_Environment)


def _settings(folder: Path) -> _Settings:
    try:
        return msgspec.convert(settings_of(folder), _Settings)
    except msgspec.ValidationError as error:
        raise InvalidTask(f"task.toml is malformed: {error}.") from error


def describe_needs(folder: Path) -> Iterator[str]:
    """What building the image would do, for the user's consent."""
    if image := _settings(folder).environment.docker_image:
        yield f"image: {image}"
    if (path := folder / "environment" / "Dockerfile").exists():
        lines = [line.strip() for line in read_limited(path).decode("utf-8-sig", "replace").splitlines()]
        yield "\n".join([str(path.resolve()), *(f"  builds: {line}" for line in lines if line and line[0] != "#")])


def draft(scratch: ScratchStore, imported: ImportedTask, folder: Path) -> Bundle:
    """The base is the image's working folder, and the oracle is what the solution's script does to that."""
    settings, store = _settings(folder), scratch.store
    if missing := [name for name in ("solution/solve.sh", "tests/test.sh") if not (folder / name).is_file()]:
        raise InvalidTask(f"It has no {missing[0]}.")
    if any(folder.glob("environment/*compose.y*ml")):
        raise InvalidTask("It needs several containers.")
    image = _image(scratch, folder, settings.environment.docker_image)
    workdir = posixpath.normpath(settings.environment.workdir or image.workdir or "/")
    tool = discover(store.context, (), "shell").choose("shell")
    if not workdir.startswith("/") or f"{tool.manifest.home}/".startswith(f"{workdir.rstrip('/')}/"):
        raise InvalidTask(f"Its working folder is {workdir}, which cannot be a workspace.")
    base = _files_in(scratch, image.id, workdir)
    # Replace the working folder with a link to the workspace, and create the folders that Harbor mounts.
    link = shlex.join(["ln", "-s", f"{tool.manifest.home}/workspace", workdir])
    script = f"mkdir -p {shlex.quote(workdir)}; rm -rf {shlex.quote(workdir)}; {link}; chmod a+rx /root; "
    script += "for one in /tests /solution /logs/verifier; do mkdir -p $one; chmod 777 $one; done"
    recipe = Recipe(image.id, "\n".join(["USER root", "WORKDIR /", run(["sh", "-ec", script])]), {})
    ensure_image(
        store.context, "harbor", recipe, {KIND_LABEL: "project"}, hint="The image needs a shell.", rebuild=False
    )
    task = Task(
        id=imported.id,
        title=imported.title,
        repository=str(folder.resolve()),
        base=base,
        setup=Setup(tree=base, image=f"localhost/patchlab/harbor:{recipe.key}", ignore_detected=LANGUAGES),
        commands=[Command(_CHECK)],
        timeout=settings.verifier.timeout_sec,
    )
    solve = "cp -R ~/context/solution/. /solution && bash /solution/solve.sh"
    agent = Agent(kind="command", command=solve, options=Options(network="open", timeout=settings.agent.timeout_sec))
    setup = AgentSetup(agent, tool, {}, dict(files_of([folder / "solution"])))
    session = run_agent_session(scratch, task, imported.prompt, setup, 1)
    if session.exit_code or session.tree is None:
        raise InvalidTask(
            f"Its solution ended with exit code {session.exit_code}: {' '.join(session.output.split())[-200:]}"
        )
    hidden = store.edit(base, {_TESTS: Entry(FOLDER, trees.of_folder(store, folder / "tests"))})
    return trees.bundle_of(store, task, imported.prompt, hidden, session.tree)


def _image(scratch: ScratchStore, folder: Path, name: str | None) -> Image:
    context, path = scratch.store.context, folder / "environment" / "Dockerfile"
    if path.exists() or not name:
        text, tree = read_limited(path).decode("utf-8-sig", "replace"), trees.of_folder(scratch.store, path.parent)
        recipe = OwnRecipe(path, b"", path.parent, containerfile=text)
    else:
        recipe, tree = OwnRecipe(path, b"", path.parent, image=name), scratch.store.empty_tree
    built = ensure_own_image(context, recipe, scratch.store, tree, [tree], rebuild=False)
    image = context.engine.images.find(context.configuration.base_image_overrides.get(built, built))
    assert image
    return image


def _files_in(scratch: ScratchStore, image: str, workdir: str) -> str:
    name, folder = f"patchlab-bench-{scratch.id}-files", scratch.folder / "files"
    containers = scratch.store.context.engine.containers
    request = ContainerRequest(name, scratch.owner, image, ["true"], "root")
    with containers.temporary(request), containers.get_archive(name, workdir) as stream:
        folder.mkdir()
        _, skipped = save_files(stream, folder, _FILES_BYTES, _inside) if stream else ((), ())
    if skipped:
        raise InvalidTask(f"{workdir} holds a link, or over 1 GiB: {sorted(skipped)[0]}.")
    return trees.of_folder(scratch.store, folder)


def _inside(member: str) -> str | None:
    return None if ".git" in member.split("/") else member.partition("/")[2]
