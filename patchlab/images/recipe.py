"""The Containerfile and context of a tool's image."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from patchlab.errors import PatchlabError
from patchlab.package import bundled_folder
from patchlab.records.storage import cache_key
from patchlab.tools.manifest import Manifest, container_path

DEBIAN = "debian:trixie-slim"  # The base of services and gateways, as of most tools.
NODE_VERSION = "22"
NODE_FOLDER, TOOLS_FOLDER = "/opt/patchlab/node", "/opt/patchlab/tools"

BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
# Programs that bring their own list of authorities, and have to be pointed at the system's.
BUNDLE_VARIABLES = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "NODE_EXTRA_CA_CERTS",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
)

# `packages` in prepare.sh uses these lists for a day, and fetches its own if there are none.
_FETCH_LISTS = (
    "command -v apt-get >/dev/null && apt-get update -o Acquire::GzipIndexes=true -o Dir::Cache::pkgcache= "
    "-o Dir::Cache::srcpkgcache=/var/lib/apt/patchlab.bin -o APT::Update::Error-Mode=any -o Acquire::Retries=0 "
    "-o Acquire::http::Timeout=10 && touch /var/lib/apt/lists/partial/patchlab || true"
)


@dataclass(frozen=True)
class Recipe:
    base: str
    steps: str  # The Containerfile, after its FROM line.
    files: dict[str, bytes]  # A name that ends in a slash is a folder's.
    validation: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        files = {name: hashlib.sha256(content).hexdigest() for name, content in self.files.items()}
        return cache_key(json.dumps([self.base, self.steps, files, self.validation]))


def with_package_lists() -> list[str]:
    """The first steps on a usual base. They depend on nothing else, so all builds on that base share their layer."""
    return ["USER root", run(["sh", "-c", _FETCH_LISTS])]


def system_recipe(manifest: Manifest, base: str, certificates: Sequence[str], *, is_usual: bool = True) -> Recipe:
    """What a sandbox needs, with nothing of the tool."""
    steps = with_package_lists() if is_usual and manifest.base_family == "debian" else ["USER root"]
    steps += ["COPY prepare.sh authorities.pem /opt/patchlab/"]
    steps += [prepare("system", manifest.base_family, manifest.image_user, manifest.home)]
    steps += envs(dict.fromkeys(BUNDLE_VARIABLES, BUNDLE) if certificates else {})
    files = scripts("prepare.sh") | {"authorities.pem": authorities(certificates)}
    return Recipe(base, "\n".join([*steps, _hand_over(manifest)]), files)


def tool_recipe(manifest: Manifest, base: str, certificates: Sequence[str], *, is_usual: bool = False) -> Recipe:
    """`is_usual` says that the base is the manifest's own, on which more will be built."""
    system, dockerfile = system_recipe(manifest, base, certificates, is_usual=is_usual), manifest.dockerfile
    first_run = {f"first-run-{number}": file for number, file in enumerate(manifest.first_run_files)}
    steps = [
        *([prepare("node_runtime", NODE_FOLDER, NODE_VERSION)] if dockerfile.npm else []),
        *envs(dockerfile.variables),
        *(prepare(*arguments) for arguments in package_installs(manifest)),
        *(run(["/bin/sh", "-ec", command]) for command in dockerfile.commands),
        *(copy(name, container_path(file.path, manifest.home)) for name, file in first_run.items()),
        prepare("home", manifest.image_user, manifest.home, f"{manifest.home}/{manifest.configuration_directory}"),
        _hand_over(manifest),
    ]
    return Recipe(
        base,
        system.steps.removesuffix(_hand_over(manifest)) + "\n".join(steps),
        system.files | {name: file.content.encode() for name, file in first_run.items()},
        manifest.validation.command if manifest.validation else (),
    )


def package_installs(manifest: Manifest) -> list[list[str]]:
    """The arguments of prepare.sh that install the tool's packages."""
    dockerfile = manifest.dockerfile
    installs = [["npm_tool", manifest.name, *dockerfile.npm]] if dockerfile.npm else []
    return installs + ([["pip_tool", manifest.name, dockerfile.python, *dockerfile.pip]] if dockerfile.pip else [])


def _hand_over(manifest: Manifest) -> str:
    return f"ENV HOME={manifest.home}\nUSER {manifest.image_user}"


def scripts(*names: str) -> dict[str, bytes]:
    return {name: (bundled_folder("containerfiles") / name).read_bytes() for name in names}


def prepare(*arguments: str) -> str:
    return run(["sh", "/opt/patchlab/prepare.sh", *arguments])


def copy(name: str, destination: str, *flags: str) -> str:
    return " ".join(["COPY", *flags, json.dumps([name, destination])])


def run(command: Sequence[str]) -> str:
    """In the JSON form, no character of a command can be taken for the Containerfile's own syntax."""
    return f"RUN {json.dumps(list(command))}"


def env(name: str, value: str) -> str:
    """The value stays as written, except that a variable may extend itself, as in PATH=/opt/bin:$PATH."""
    pieces = re.split(rf"\${name}\b|\$\{{{name}\}}", value)
    return f'ENV {name}="' + f"${{{name}}}".join(re.sub(r'([\\"$])', r"\\\1", piece) for piece in pieces) + '"'


def envs(variables: Mapping[str, str]) -> list[str]:
    """One step for all of them, since each step costs Podman a container and an image."""
    return ["ENV" + "".join(env(*pair).removeprefix("ENV") for pair in variables.items())] if variables else []


def authorities(paths: Sequence[str]) -> bytes:
    """Only the certificates: a PEM file may hold a private key beside them."""
    certificates = []
    for path in paths:
        content = Path(path).read_bytes() if Path(path).is_file() else None
        found = re.findall(rb"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----", content or b"")
        if not found:
            problem = "is not a file" if content is None else "holds no PEM certificate"
            raise PatchlabError(
                "invalid_settings", f"{path} {problem}.", "Correct ca_certificates in your configuration.yaml."
            )
        certificates += found
    return b"".join(one.replace(b"\r", b"") + b"\n" for one in certificates)
