"""The Containerfile and context of a tool's image."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from string import Template

from patchlab.errors import PatchlabError
from patchlab.records.folders import bundled_folder
from patchlab.tools.manifest import Manifest

_BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
# Programs that bring their own list of authorities, and have to be pointed at the system's.
_BUNDLE_VARIABLES = "SSL_CERT_FILE REQUESTS_CA_BUNDLE PIP_CERT NODE_EXTRA_CA_CERTS CURL_CA_BUNDLE GIT_SSL_CAINFO"


@dataclass(frozen=True)
class Recipe:
    base: str
    steps: str  # The Containerfile, after its FROM line.
    files: dict[str, bytes]
    validation: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        files = {name: hashlib.sha256(content).hexdigest() for name, content in self.files.items()}
        return hashlib.sha256(json.dumps([self.base, self.steps, files, self.validation]).encode()).hexdigest()[:16]


def tool_recipe(manifest: Manifest, base: str, certificates: Sequence[str]) -> Recipe:
    folder = bundled_folder("containerfiles")
    files = {
        "prepare.sh": (folder / "prepare.sh").read_bytes(),
        "authorities.pem": _authorities(certificates),
    }
    variables = dict.fromkeys(_BUNDLE_VARIABLES.split(), _BUNDLE) if certificates else {}
    family = {"apt": "debian", "apk": "alpine"}.get(manifest.package_manager or "", manifest.base_family)
    family = "prebuilt" if manifest.base_family == "prebuilt" else family
    prepare = ["sh", "/opt/patchlab/prepare.sh"]
    owned = [
        manifest.home,
        f"{manifest.home}/workspace",
        f"{manifest.home}/{manifest.configuration_directory}",
    ]
    steps = Template((folder / "tool.Containerfile").read_text()).substitute(
        prepare=run([*prepare, "system", family, manifest.image_user, manifest.home]),
        environment="\n".join(env(*pair) for pair in (variables | manifest.dockerfile.variables).items()),
        install="\n".join(run(["/bin/sh", "-ec", command]) for command in manifest.dockerfile.commands),
        hand_over=run([*prepare, "home", manifest.image_user, *owned]),
        user=manifest.image_user,
        home=manifest.home,
    )
    return Recipe(base, steps, files, manifest.validation.command if manifest.validation else ())


def run(command: Sequence[str]) -> str:
    """In the JSON form, no character of a command can be taken for the Containerfile's own syntax."""
    return f"RUN {json.dumps(list(command))}"


def env(name: str, value: str) -> str:
    """The value stays as written, except that a variable may extend itself, as in PATH=/opt/bin:$PATH."""
    pieces = re.split(rf"\${name}\b|\$\{{{name}\}}", value)
    return f'ENV {name}="' + f"${{{name}}}".join(re.sub(r'([\\"$])', r"\\\1", piece) for piece in pieces) + '"'


def _authorities(paths: Sequence[str]) -> bytes:
    """Only the certificates: a PEM file may hold a private key beside them."""
    certificates = []
    for path in paths:
        content = Path(path).read_bytes() if Path(path).is_file() else None
        found = re.findall(rb"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----", content or b"")
        if not found:
            problem = "is not a file" if content is None else "holds no PEM certificate"
            raise PatchlabError(
                "invalid_settings",
                f"{path} {problem}.",
                "Correct ca_certificates in your configuration.yaml.",
            )
        certificates += found
    return b"".join(one.replace(b"\r", b"") + b"\n" for one in certificates)
