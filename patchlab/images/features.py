"""Adding devcontainer features to an image, each as a layer. The host never unpacks one."""

import functools
import graphlib
import io
import posixpath
import re
import tarfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from patchlab.context import Context
from patchlab.errors import PatchlabError
from patchlab.images.cache import KIND_LABEL, ensure_image
from patchlab.images.failures import Retry, not_again
from patchlab.images.feature_downloads import MOST_BYTES, Downloader
from patchlab.images.recipe import BUNDLE, BUNDLE_VARIABLES, Recipe, authorities, envs, prepare, run, scripts
from patchlab.records.storage import cache_key, replacing
from patchlab.settings.devcontainer import FeatureFile, as_texts, features_of, parse_json5
from patchlab.settings.documents import MAXIMUM_BYTES
from patchlab.settings.own_recipe import Contribution, Feature
from patchlab.workspace.store import Store, is_file

_MOST_FEATURES = 50


@dataclass(frozen=True)
class _Fetched:
    feature: Feature
    archive: bytes
    file: FeatureFile


@dataclass
class FeatureImage:
    image: str
    installed: list[Contribution] = field(default_factory=list)
    missing: list[tuple[Feature, str]] = field(default_factory=list)  # Each with the cause.


@dataclass(frozen=True)
class FeatureSource:
    store: Store
    tree: str
    folder: str  # The tree's folder with the devcontainer.json.
    retry: Retry

    def archive(self, reference: str) -> bytes:
        if reference.startswith("."):
            return self._from_tree(posixpath.normpath(posixpath.join(self.folder, reference)))
        path = self.store.context.state_subfolder("cache") / f"feature-{cache_key(reference)}"
        if self.retry == "always" or not path.exists():
            content = self._downloader.download(reference)
            _read_metadata(content)  # Or a portal's page would be kept.
            with replacing(path) as file:
                file.write(content)
        return path.read_bytes()

    @functools.cached_property
    def _downloader(self) -> Downloader:
        return Downloader(self.store.context)

    def _from_tree(self, folder: str) -> bytes:
        store, buffer = self.store, io.BytesIO()
        changes = store.changes(store.empty_tree, store.subtree(self.tree, folder)) if folder[:2] != ".." else []
        files = {one.path: one.new for one in changes if one.new and is_file(one.new)}
        with tarfile.open(fileobj=buffer, mode="w") as archive:
            for path, entry in files.items():
                member, content = tarfile.TarInfo(path), store.read_start(entry.oid, MOST_BYTES + 1)
                member.size, member.mode = len(content), int(entry.mode, 8) & 0o777
                archive.addfile(member, io.BytesIO(content))
                if buffer.tell() > MOST_BYTES:
                    raise ValueError("it is over 64 MiB")
        return buffer.getvalue()


def add_features(
    source: FeatureSource, base: str, features: Sequence[Feature], first: Sequence[str], user: str
) -> FeatureImage:
    """`first` are the ids to install as early as can be. A feature that fails is left out."""
    result, context = FeatureImage(base), source.store.context
    fetched = _fetch_all(source.archive, features, result.missing)
    for one in _in_order(fetched, [Feature(reference).id for reference in first]):
        failed = {feature.id for feature, _ in result.missing}
        if needed := [other.name for other in features_of(one.file.depends_on) if other.id in failed]:
            result.missing.append((one.feature, f"it needs {needed[0]}"))
        elif one.file.privileged:
            result.missing.append((one.feature, "it needs a privileged container"))
        else:
            try:
                result.image = _install(context, result.image, one, user, source.retry)
                result.installed.append(replace(one.file.contribution, container_variables={}))  # The image has those.
            except PatchlabError as error:
                if error.code != "build_failed":
                    raise
                result.missing.append((one.feature, error.message[0].lower() + error.message[1:].rstrip(".")))
    return result


def _fetch_all(
    archive_of: Callable[[str], bytes], features: Sequence[Feature], missing: list[tuple[Feature, str]]
) -> list[_Fetched]:
    """With those that they depend on."""
    wanted, fetched = [*features], list[_Fetched]()
    for feature in wanted:
        try:
            if len(fetched) == _MOST_FEATURES:
                raise ValueError(f"there are over {_MOST_FEATURES} features")
            archive = archive_of(feature.reference)
            fetched.append(_Fetched(feature, archive, _read_metadata(archive)))
            wanted += [one for one in features_of(fetched[-1].file.depends_on) if one not in wanted]
        except ValueError as error:
            missing.append((feature, str(error)))
    return fetched


def _read_metadata(content: bytes) -> FeatureFile:
    try:
        with tarfile.open(fileobj=io.BytesIO(content)) as archive:
            for member in archive:
                if posixpath.normpath(member.name) == "devcontainer-feature.json" and member.isfile():
                    file = archive.extractfile(member)
                    assert file
                    return parse_json5(file.read(MAXIMUM_BYTES).decode("utf-8-sig"), FeatureFile)
    except (tarfile.TarError, EOFError, OSError, zlib.error) as error:
        raise ValueError("it is not a tar archive") from error
    raise ValueError("it has no devcontainer-feature.json")


def _in_order(fetched: Sequence[_Fetched], first: Sequence[str]) -> list[_Fetched]:
    ids, order = [one.feature.id for one in fetched], list[int]()
    sorter = graphlib.TopologicalSorter[int]()
    for number, one in enumerate(fetched):
        before = {Feature(reference).id for reference in (*one.file.depends_on, *one.file.installs_after)}
        sorter.add(number, *(other for other, name in enumerate(ids) if name in before and other != number))
    try:
        sorter.prepare()
    except graphlib.CycleError:
        return [*fetched]
    ready = list[int]()
    while ready := [*ready, *sorter.get_ready()]:
        order.append(min(ready, key=lambda one: ([*first, ids[one]].index(ids[one]), ids[one])))
        ready.remove(order[-1])
        sorter.done(order[-1])
    return [fetched[number] for number in order]


def _install(context: Context, base: str, one: _Fetched, user: str, retry: Retry) -> str:
    options = as_texts({name: option.default for name, option in one.file.options.items()}) | one.feature.options
    settings = [f"{_variable(name)}={value}" for name, value in options.items()]
    certificates = authorities(context.configuration.ca_certificates)
    steps = ["USER root", "COPY prepare.sh recipe.sh authorities.pem feature.tar /opt/patchlab/"]
    steps += [prepare("trust_authorities"), *envs(dict.fromkeys(BUNDLE_VARIABLES, BUNDLE))] if certificates else []
    steps += [_expanding_env(*pair) for pair in as_texts(one.file.container_env).items()]
    steps.append(run(["sh", "/opt/patchlab/recipe.sh", "feature", user, *settings]))
    files = scripts("prepare.sh", "recipe.sh") | {"authorities.pem": certificates, "feature.tar": one.archive}
    recipe = Recipe(base, "\n".join(steps), files)
    with not_again(context, recipe.key, retry):
        return ensure_image(context, "feature", recipe, {KIND_LABEL: "project"}, hint="", rebuild=retry == "always")


def _variable(option: str) -> str:
    return re.sub(r"^[\d_]+", "_", re.sub(r"\W", "_", option, flags=re.ASCII)).upper()


def _expanding_env(name: str, value: str) -> str:
    """A feature's variables may refer to any of the image's."""
    return f'ENV {name}="' + re.sub(r'([\\"])', r"\\\1", " ".join(value.splitlines())) + '"'
