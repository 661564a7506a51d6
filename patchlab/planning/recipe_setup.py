"""What a project's own recipe gives a sandbox. Detection supplies whatever that lacks, or fails to give."""

import posixpath
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from patchlab.context import Context
from patchlab.detection.compose_files import TreeFiles
from patchlab.detection.needs import Needs
from patchlab.errors import PatchlabError, name_some
from patchlab.images.cache import ensure_tool_image, warn_of_failed_build
from patchlab.images.failures import Retry, not_again
from patchlab.images.project import ensure_fitted_image, ensure_own_image, languages_in
from patchlab.planning.compose_services import own_service
from patchlab.planning.plan import Plan
from patchlab.planning.project_files import Admitted
from patchlab.planning.recipe_choice import choose_recipe, mount_points, toolchain_of
from patchlab.planning.variables import install_variables
from patchlab.records.storage import cache_key
from patchlab.sandbox.dependencies import InstallStep, object_ids
from patchlab.settings.compose.model import ComposeService
from patchlab.settings.configuration import check_image_name
from patchlab.settings.documents import MAXIMUM_BYTES
from patchlab.settings.own_recipe import Contribution, OwnRecipe
from patchlab.settings.substitution import Substitution, local_names
from patchlab.workspace.paths import below, join
from patchlab.workspace.store import Store, is_file

# A recipe that runs one of these is taken to install that language's dependencies.
_INSTALLERS = {
    "python": r"(pip3?|poetry|pdm|pipenv)\b.* (install|sync)\b.*( -[re]\b| \.|$)|uv\b.* sync|(conda|mamba) env",
    "node": r"npm (ci|i|install)( +-(?!g|-global)\S+)* *($|[;&|])|(pnpm|yarn|bun)( i| install|$| *[;&|]| --)",
    "php": r"composer (install|update)",
    "go": r"go (mod|get|build)\b",
    "rust": r"cargo (fetch|build)",
    "ruby": r"bundle( install|$)",
    "java": r"(mvnw?|gradlew?) ",
}
_DATA_FILES = (".md", ".txt", ".json", ".toml", ".lock")
_FAILURES = ("image_unavailable", "build_failed", "validation_failed")


@dataclass(frozen=True, repr=False)
class RecipeInput:
    plan: Plan
    store: Store
    tree: str  # For the commands.
    hosts: str  # For builds.
    origin: str
    locks: Mapping[str, str]
    given: Mapping[str, str]
    retry: Retry


@dataclass(repr=False)
class PreparedRecipe:
    inputs: RecipeInput
    recipe: OwnRecipe
    at: str  # Its source's folder in the workspace.
    source: Path
    safe: Substitution  # For images and installs, which get no secret.
    image: str = ""  # With its features and the tool.
    has_own_image: bool = False
    has_own_layers: bool = False
    parts: list[Contribution] = field(default_factory=list)  # The image's, the features' and last the file's own.
    toolchains: dict[str, str] = field(default_factory=dict)  # Ours, in place of features.
    languages: set[str] = field(default_factory=set)  # Those that it sets up by itself.

    @property
    def context(self) -> Context:
        return self.inputs.plan.context

    @property
    def user(self) -> str:
        return self.safe(next((one.user for one in reversed(self.parts) if one.user), "root")).partition(":")[0]

    def steps(self, image: str) -> list[InstallStep]:
        """One step, since a command that fails ends them all."""
        fill = replace(self.safe, container=self._variables_of(image))
        commands = [shlex.join(map(fill, words)) for words in self._commands()]
        if not commands:
            return []
        inputs, folder = self.inputs, join(self.at, mount_points(self.recipe, self.safe)[1])
        named = object_ids(inputs.store, inputs.tree, folder, self._named_paths())
        own = object_ids(inputs.store, inputs.tree, self.at, [".devcontainer"])
        return [InstallStep(folder, commands, {**inputs.locks, **named, **own}, from_recipe=True)]

    def variables(self, image: str) -> tuple[dict[str, str], dict[str, str]]:
        """Those that no image holds: for the sandbox, and for an install."""
        safe = replace(self.safe, container=self._variables_of(image))
        whole = replace(safe, local=self.inputs.given)
        texts = {name: text for name, text in self._texts().items() if not self._is_about_image(text)}
        # An empty value would hide one that the tool gets by other means.
        texts = {name: text for name, text in texts.items() if whole(text) or not local_names(text)}
        composed, composed_safe = self._compose_variables()
        return (
            composed | {name: whole(text) for name, text in texts.items()},
            composed_safe | {name: safe(text) for name, text in texts.items()},
        )

    def finish(self, image: str) -> str:
        """Add a last layer to the image with the toolchains."""
        earlier, present = self._variables_of(self.image), self._variables_of(image)
        ours = {name for name, value in present.items() if earlier.get(name) != value}
        fill, values = replace(self.safe, container=present), dict[str, str]()
        for name, text in self._texts().items():
            if not self._is_about_image(text) or (name in ours and name != "PATH"):
                continue
            if name == "PATH" and name in ours and "${containerEnv:PATH" not in text:
                values[name] = f"{present[name]}:{fill(text)}"
            elif self.has_own_image or not self.recipe.has_image or "${containerEnv:" in text:
                values[name] = fill(text)
        if "python" in self.languages and "VIRTUAL_ENV" not in ours:
            folders = f"{self.safe.folder}/.venv/bin:{self.inputs.plan.tool.manifest.home}/.local/bin"
            values["PATH"] = f"{folders}:{values.get('PATH') or present.get('PATH')}"
        links = mount_points(self.recipe, self.safe)[0]
        user = self.user if self.has_own_layers else None
        manifest = self.inputs.plan.tool.manifest
        try:
            return ensure_fitted_image(self.context, image, manifest, user, self.safe.folder, links, values)
        except PatchlabError as error:
            warn_of_failed_build(self.context, "the recipe's user, paths and variables", error)
            return image

    def installs(self, language: str) -> bool:
        """By its Containerfile, its commands, and the scripts that those name."""
        store, lines = self.inputs.store, [" ".join(words) for words in self._commands()]
        paths = {posixpath.normpath(join(self.at, one)) for one in self._named_paths()}
        found = store.lookup(self.inputs.tree, [one for one in paths if not one.startswith(("/", ".."))])
        scripts = [one.oid for path, one in found.items() if is_file(one) and not path.endswith(_DATA_FILES)]
        lines += [store.read_start(oid, MAXIMUM_BYTES).decode(errors="replace") for oid in scripts]
        text = "\n".join([self.recipe.containerfile or "", *lines]).replace("\r", "")
        return language in _INSTALLERS and bool(re.search(rf"(?m)^[^#\n]*\b({_INSTALLERS[language]})", text))

    def compose_service(self, *, with_secrets: bool) -> ComposeService | None:
        """Without secrets, it has nothing from a withheld file, or from the user's variables."""
        files = self.inputs.plan.project_files
        if not (self.recipe.compose_service and (source := (files.compose or {}).get(self.source))):
            return None
        admitted = files.admitted if with_secrets else Admitted(files.admitted.places)
        return own_service(source, TreeFiles(self.inputs.store, self.inputs.hosts), admitted)

    def _compose_variables(self) -> tuple[dict[str, str], dict[str, str]]:
        services = (self.compose_service(with_secrets=one) for one in (True, False))
        whole, safe = (service.environment if service else {} for service in services)
        # These would be right only for an image with none of our toolchains.
        names = [name for name, value in whole.items() if value and name not in ("PATH", "HOME", "VIRTUAL_ENV")]
        return {name: whole[name] for name in names}, {name: safe.get(name) or "withheld" for name in names}

    def _commands(self) -> list[Sequence[str]]:
        return [
            words for stage in zip(*(one.stages for one in self.parts), strict=True) for one in stage for words in one
        ]

    def _named_paths(self) -> list[str]:
        text = " ".join(self.safe(word) for words in self._commands() for word in words)
        for place in (self.safe.folder, *mount_points(self.recipe, self.safe)[0]):
            text = text.replace(f"{place}/", "")
        return re.findall(r"[\w./-]+", text)

    def _texts(self) -> dict[str, str]:
        """A remote variable may build on the container's variable of the same name."""
        container = {name: text for one in self.parts for name, text in one.container_variables.items()}

        def inner(match: re.Match[str]) -> str:
            return container.get(match[1], match[0])

        remote = {name: text for one in self.parts for name, text in one.remote_variables.items()}
        pattern = r"\$\{containerEnv:(\w+)(?::[^}]*)?\}"
        return container | {name: re.sub(pattern, inner, text) for name, text in remote.items()}

    def _is_about_image(self, text: str) -> bool:
        """Such a variable goes into the image, since it is right for that image alone."""
        value = self.safe(text)
        places = (self.safe.folder, *mount_points(self.recipe, self.safe)[0])
        outside = value.startswith("/") and all(below(value, place) is None for place in places)
        return (outside or "${containerEnv:" in text) and value.isprintable() and not local_names(text)

    def _variables_of(self, image: str) -> dict[str, str]:
        found = self.context.engine.images.find(image)
        return found.variables if found else {}


def prepare_recipe(inputs: RecipeInput, needs: Needs) -> PreparedRecipe | None:
    plan = inputs.plan
    if not (chosen := choose_recipe(plan.context, plan.sources, plan.project_files, inputs.given)):
        return None
    recipe, source = chosen
    place = join(f"{plan.tool.manifest.home}/workspace", source.mount.at)
    named = {name: inputs.given[name] for name in recipe.local_names if name in inputs.given}
    local = install_variables(plan.context, named, secrets=False)
    safe = Substitution(place, source.path.name, cache_key(ascii(str(recipe.path))), local)
    if recipe.has_image:
        prepared = PreparedRecipe(inputs, recipe, source.mount.at, source.path, safe, has_own_image=True)
        try:
            _build(prepared, _own_image(prepared))
        except PatchlabError as error:
            if error.code not in _FAILURES:
                raise
            message = f"The recipe's image is not used. {error.message}"
            plan.context.warn("recipe_unavailable", f"{message} The project's needs are detected instead.")
        else:
            prepared.languages = {one for one in prepared.languages & needs.toolchains.keys() if prepared.installs(one)}
            if prepared.languages:
                plan.context.info("recipe_installs", f"The recipe sets up {name_some(prepared.languages)}.")
            return prepared
    prepared = PreparedRecipe(inputs, recipe, source.mount.at, source.path, safe)
    _build(prepared, None)
    return prepared


def _own_image(prepared: PreparedRecipe) -> str:
    inputs, recipe, fill = prepared.inputs, prepared.recipe, prepared.safe
    if recipe.image and (service := prepared.compose_service(with_secrets=True)):
        recipe = replace(recipe, image=service.image)
        if service.unset and re.search(r"^$|[:/](-|$)|^/", service.image or ""):
            message = f"The service {service.name} has no value for {name_some(service.unset)}."
            raise PatchlabError("image_unavailable", message, "Pass -e NAME, or --allow-secret for its env file.")
    try:
        image = recipe.image and check_image_name(fill(recipe.image))
    except ValueError as error:
        raise PatchlabError("image_unavailable", f"In {recipe.path}, {error}.", "Correct the file.") from error
    recipe = replace(recipe, image=image, arguments=[*map(fill, recipe.arguments)], target=fill(recipe.target or ""))
    tree = inputs.store.subtree(inputs.hosts, join(prepared.at, *recipe.context.relative_to(prepared.source).parts))
    locks = [inputs.origin, *inputs.locks.values()]
    overrides = prepared.context.configuration.base_image_overrides
    with not_again(prepared.context, cache_key(ascii((recipe, overrides))), inputs.retry, tree):
        return ensure_own_image(prepared.context, recipe, inputs.store, tree, locks, rebuild=inputs.retry == "always")


def _build(prepared: PreparedRecipe, own: str | None) -> None:
    """Add the features and the tool to the recipe's image, or else to the tool's usual base."""
    inputs, context, recipe = prepared.inputs, prepared.context, prepared.recipe
    base = own or inputs.plan.tool.manifest.base_image
    base = start = context.configuration.base_image_overrides.get(base, base)
    prepared.parts = [*(_parts_of_image(context, base) if own else ()), recipe.contribution]
    if recipe.features:
        base = _with_features(prepared, base)
    prepared.has_own_layers = bool(own) or base != start
    prepared.languages = languages_in(context, base) if own else set()
    chosen, rebuild = base if prepared.has_own_layers else None, inputs.retry == "always"
    with not_again(context, cache_key(ascii((base, inputs.plan.tool.content))), inputs.retry if own else "always"):
        prepared.image = ensure_tool_image(context, inputs.plan.tool, chosen, rebuild=rebuild)


def _with_features(prepared: PreparedRecipe, base: str) -> str:
    from patchlab.images.features import FeatureSource, add_features

    inputs, recipe, fill = prepared.inputs, prepared.recipe, prepared.safe
    features = [
        replace(one, reference=fill(one.reference), options={name: fill(text) for name, text in one.options.items()})
        for one in recipe.features
    ]
    folder = join(prepared.at, *recipe.path.parent.relative_to(prepared.source).parts)
    source = FeatureSource(inputs.store, inputs.hosts, folder, inputs.retry)
    result = add_features(source, base, features, recipe.feature_order, prepared.user)
    prepared.parts[-1:-1] = result.installed
    for feature, cause in result.missing:
        if known := toolchain_of(feature):
            prepared.toolchains[known[0]] = prepared.toolchains.get(known[0]) or known[1]
            message = f"Patchlab's own {known[0]} takes the place of the feature {feature.reference}, as {cause}."
            prepared.context.info("feature_replaced", message)
        else:
            prepared.context.warn("feature_missing", f"The feature {feature.reference} is left out, as {cause}.")
    return result.image


def _parts_of_image(context: Context, image: str) -> list[Contribution]:
    """What an image that was made for devcontainers says in its label."""
    found = context.engine.images.find(image)
    if not (label := found and found.labels.get("devcontainer.metadata")):
        return []
    from patchlab.settings.devcontainer import parts_of_label

    try:
        return parts_of_label(label)
    except ValueError as error:
        context.warn("recipe_unreadable", f"Passing over the label devcontainer.metadata of {image}: {error}")
        return []
