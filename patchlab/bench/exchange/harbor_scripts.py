"""Making a task of one of Harbor's own, which has an image and two scripts where Patchlab has a base and patches."""

import posixpath
import shlex
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct, field

from patchlab.bench import trees
from patchlab.bench.agents import Agent, Brief, files_of
from patchlab.bench.exchange.foreign import Foreign
from patchlab.bench.exchange.harbor import settings_of
from patchlab.bench.shift import work
from patchlab.bench.task import Bundle, Setup, Task, Unfit, read_limited
from patchlab.bench.workshop import Desk, Workshop
from patchlab.detection.needs import LANGUAGES
from patchlab.engine import containers, images
from patchlab.evidence import shelf
from patchlab.evidence.report import Command
from patchlab.images.cache import KIND_LABEL, ensure_image
from patchlab.images.project import ensure_own_image
from patchlab.images.recipe import Recipe, run
from patchlab.records.lab import Options
from patchlab.sandbox.archives import save_files
from patchlab.settings.configuration import check_image_name, load_configuration
from patchlab.settings.own_recipe import OwnRecipe
from patchlab.tools.discovery import discover
from patchlab.workspace.store import EMPTY_TREE, FOLDER, Entry

_FILES_BYTES = 2**30
_TESTS = ".harbor/tests"
# pytest's results are taken from its runs inside the script, as from any other. Without them, the reward decides.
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
        raise Unfit(f"task.toml is malformed: {error}.") from error


def wishes(folder: Path) -> Iterator[str]:
    """What making its image would do, for the user's consent."""
    if image := _settings(folder).environment.docker_image:
        yield f"image: {image}"
    if (path := folder / "environment" / "Dockerfile").exists():
        lines = [line.strip() for line in read_limited(path).decode("utf-8-sig", "replace").splitlines()]
        yield "\n".join([str(path.resolve()), *(f"  builds: {line}" for line in lines if line and line[0] != "#")])


def draft(workshop: Workshop, desk: Desk, foreign: Foreign, folder: Path) -> Bundle:
    """The base is the image's working folder, and the oracle is what the solution's script does to that."""
    settings, store = _settings(folder), desk.store
    if missing := [name for name in ("solution/solve.sh", "tests/test.sh") if not (folder / name).is_file()]:
        raise Unfit(f"It has no {missing[0]}.")
    if any(folder.glob("environment/*compose.y*ml")):
        raise Unfit("It needs several containers.")
    image = _image(desk, folder, settings.environment.docker_image)
    place = posixpath.normpath(settings.environment.workdir or image.workdir or "/")
    tool = discover((), "shell").choose("shell")
    if not place.startswith("/") or f"{tool.manifest.home}/".startswith(f"{place.rstrip('/')}/"):
        raise Unfit(f"Its working folder is {place}, which cannot be a workspace.")
    base = _files_in(desk, image.id, place)
    # The files make way for a link to the workspace, and the folders that Harbor mounts are there to be filled.
    link = shlex.join(["ln", "-s", f"{tool.manifest.home}/workspace", place])
    script = f"mkdir -p {shlex.quote(place)}; rm -rf {shlex.quote(place)}; {link}; chmod a+rx /root; "
    script += "for one in /tests /solution /logs/verifier; do mkdir -p $one; chmod 777 $one; done"
    recipe = Recipe(image.id, "\n".join(["USER root", "WORKDIR /", run(["sh", "-ec", script])]), {})
    ensure_image("harbor", recipe, {KIND_LABEL: "project"}, hint="The image needs a shell.", rebuild=False)
    task = Task(
        id=foreign.id,
        title=foreign.title,
        repository=str(folder.resolve()),
        base=base,
        setup=Setup(tree=base, image=f"localhost/patchlab/harbor:{recipe.key}", ignore_detected=LANGUAGES),
        commands=[Command(_CHECK)],
        timeout=settings.verifier.timeout_sec,
    )
    solve = "cp -R ~/context/solution/. /solution && bash /solution/solve.sh"
    agent = Agent(kind="command", command=solve, options=Options(network="open", timeout=settings.agent.timeout_sec))
    shift = work(workshop, desk, task, foreign.prompt, Brief(agent, tool, {}, dict(files_of([folder / "solution"]))), 1)
    if shift.exit_code or shift.tree is None:
        raise Unfit(f"Its solution ended with exit code {shift.exit_code}: {' '.join(shift.output.split())[-200:]}")
    hidden = store.edit(base, {_TESTS: Entry(FOLDER, trees.of_folder(store, folder / "tests"))})
    return Bundle(task, foreign.prompt, *(trees.difference(store, base, tree) for tree in (hidden, shift.tree)))


def _image(desk: Desk, folder: Path, name: str | None) -> images.Image:
    path, configuration = folder / "environment" / "Dockerfile", load_configuration()
    if path.exists() or not name:
        text, context = read_limited(path).decode("utf-8-sig", "replace"), trees.of_folder(desk.store, path.parent)
        recipe = OwnRecipe(path, b"", path.parent, containerfile=text)
    else:
        recipe, context = OwnRecipe(path, b"", path.parent, image=name), EMPTY_TREE
    built = ensure_own_image(recipe, desk.store, context, [context], configuration, rebuild=False)
    image = images.find(configuration.base_image_overrides.get(built, built))
    assert image
    return image


def _files_in(desk: Desk, image: str, place: str) -> str:
    name, folder = f"patchlab-bench-{desk.id}-files", desk.folder / "files"
    containers.create(containers.Request(name, shelf.OWNER_PREFIX + desk.id, image, ["true"], "root"))
    try:
        with containers.get_archive(name, place) as stream:
            folder.mkdir()
            _, skipped = save_files(stream, folder, _FILES_BYTES, _inside) if stream else ((), ())
    finally:
        containers.remove(name)
    if skipped:
        raise Unfit(f"{place} holds a link, or over 1 GiB: {sorted(skipped)[0]}.")
    return trees.of_folder(desk.store, folder)


def _inside(member: str) -> str | None:
    return None if ".git" in member.split("/") else member.partition("/")[2]
