"""The Containerfile and context of a tool's image."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from string import Template

from patchlab.errors import PatchlabError
from patchlab.package import bundled_folder
from patchlab.records.storage import cache_key
from patchlab.tools.manifest import Manifest, container_path

DEBIAN = "debian:trixie-slim"  # The base of services and gateways, as of most tools.
NODE_VERSION = "22"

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


@dataclass(frozen=True)
class Recipe:
    base: str
    steps: str  # The Containerfile, after its FROM line.
    files: dict[str, bytes]
    validation: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        files = {name: hashlib.sha256(content).hexdigest() for name, content in self.files.items()}
        return cache_key(json.dumps([self.base, self.steps, files, self.validation]))


def tool_recipe(manifest: Manifest, base: str, certificates: Sequence[str]) -> Recipe:
    folder = bundled_folder("containerfiles")
    files = scripts("prepare.sh") | {"authorities.pem": authorities(certificates)}
    variables = dict.fromkeys(BUNDLE_VARIABLES, BUNDLE) if certificates else {}
    dockerfile = manifest.dockerfile
    install = [prepare("npm_tool", manifest.name, *dockerfile.npm)] if dockerfile.npm else []
    install += [prepare("pip_tool", manifest.name, dockerfile.python, *dockerfile.pip)] if dockerfile.pip else []
    first_run = {f"first-run-{number}": file for number, file in enumerate(manifest.first_run_files)}
    files |= {name: file.content.encode() for name, file in first_run.items()}
    owned = [manifest.home, f"{manifest.home}/workspace", f"{manifest.home}/{manifest.configuration_directory}"]
    steps = Template((folder / "tool.Containerfile").read_text()).substitute(
        prepare=prepare("system", manifest.base_family, manifest.image_user, manifest.home),
        runtimes=prepare("node_runtime", "/opt/patchlab/node", NODE_VERSION) if dockerfile.npm else "",
        environment="\n".join(env(*pair) for pair in dockerfile.variables.items()),
        install="\n".join([*install, *(run(["/bin/sh", "-ec", command]) for command in dockerfile.commands)]),
        first_run="\n".join(copy(name, container_path(f.path, manifest.home)) for name, f in first_run.items()),
        hand_over=prepare("home", manifest.image_user, *owned),
        authorities="\n".join(env(*pair) for pair in variables.items()),
        user=manifest.image_user,
        home=manifest.home,
    )
    return Recipe(base, steps, files, manifest.validation.command if manifest.validation else ())


def scripts(*names: str) -> dict[str, bytes]:
    return {name: (bundled_folder("containerfiles") / name).read_bytes() for name in names}


def prepare(*arguments: str) -> str:
    return run(["sh", "/opt/patchlab/prepare.sh", *arguments])


def copy(name: str, destination: str) -> str:
    return f"COPY {json.dumps([name, destination])}"


def run(command: Sequence[str]) -> str:
    """In the JSON form, no character of a command can be taken for the Containerfile's own syntax."""
    return f"RUN {json.dumps(list(command))}"


def env(name: str, value: str) -> str:
    """The value stays as written, except that a variable may extend itself, as in PATH=/opt/bin:$PATH."""
    pieces = re.split(rf"\${name}\b|\$\{{{name}\}}", value)
    return f'ENV {name}="' + f"${{{name}}}".join(re.sub(r'([\\"$])', r"\\\1", piece) for piece in pieces) + '"'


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
