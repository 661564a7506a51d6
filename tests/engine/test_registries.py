"""Pulling from a registry of the test's own, by short names."""

import gzip
import hashlib
import io
import json
import platform
import socket
import tarfile
import threading
import uuid
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from patchlab.errors import PatchlabError
from tests.support.user import here

KIND = "application/vnd.oci.image"
SETTINGS = ".config/containers/registries.conf"


def described(kind, content):
    digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
    return {"mediaType": f"{KIND}.{kind}", "digest": digest, "size": len(content)}


@pytest.fixture
def registry():
    """The address of a registry where every repository has one tiny image, under the tag 1."""
    with tarfile.open(fileobj=(layer := io.BytesIO()), mode="w") as archive:
        archive.addfile(tarfile.TarInfo(uuid.uuid4().hex))
    packed, layers = gzip.compress(layer.getvalue()), [described("", layer.getvalue())["digest"]]
    processor = "arm64" if platform.machine() == "aarch64" else "amd64"
    fields = {"architecture": processor, "os": "linux", "config": {}, "rootfs": {"type": "layers", "diff_ids": layers}}
    settings = json.dumps(fields).encode()
    parts = {"config": described("config.v1+json", settings), "layers": [described("layer.v1.tar+gzip", packed)]}
    answers = {described("", one)["digest"]: one for one in (settings, packed)}
    answers |= {"": b"{}", "1": json.dumps({"schemaVersion": 2, **parts}).encode()}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = answers.get(self.path.rpartition("/")[2])
            self.send_response(200 if body else 404)
            self.send_header("content-type", f"{KIND}.manifest.v1+json" if body else "application/json")
            self.end_headers()
            self.wfile.write(body or b'{"errors": [{"code": "MANIFEST_UNKNOWN", "message": "manifest unknown"}]}')

        def handle(self):
            if self.connection.recv(1, socket.MSG_PEEK) != b"\x16":  # Podman tries TLS first.
                super().handle()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_short_names_follow_podmans_settings_and_each_failure_has_its_cause(user, registry):
    name, seen = f"short-{uuid.uuid4().hex[:8]}", []
    plain = f'[[registry]]\nlocation = "{registry}"\ninsecure = true\n'
    user.write(SETTINGS, plain)
    environment = user.environment | {"CONTAINERS_REGISTRIES_CONF": str(user.home / SETTINGS)}
    images = replace(here(), environment=environment, emit=seen.append).engine.images

    def refusal(call, *arguments, **keywords):
        with pytest.raises(PatchlabError) as failure:
            call(*arguments, **keywords)
        assert failure.value.code == "image_unavailable"
        return f"{failure.value.message} {failure.value.hint}"

    unresolved = refusal(images.pull, f"{name}:1")
    assert "name is short" in unresolved and "unqualified-search-registries" in unresolved
    assert "network" not in unresolved
    (user.home / "Containerfile").write_text(f"FROM {name}:1\n")
    assert refusal(images.build, user.home, {}, use_cache=True, hint="") == unresolved
    assert "no such name or tag" in refusal(images.pull, f"{registry}/{name}:2")

    for settings, place in (
        (f'{plain}[aliases]\n"{name}" = "{registry}/aliased/{name}"\n', f"{registry}/aliased/{name}:1"),
        (f'unqualified-search-registries = ["{registry}"]\n{plain}', f"{registry}/{name}:1"),
    ):
        user.write(SETTINGS, settings)
        image = images.pull(f"{name}:1")
        assert (image.names, images.find(f"{name}:1").id) == ([place], image.id)
        assert images.remove(image.id)

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for one in ("first", "second"):
            assert "cannot be reached" in refusal(images.pull, f"127.0.0.1:{closed.getsockname()[1]}/{one}:1")
    assert sum("Failed, retrying" in getattr(one, "line", "") for one in seen) <= 1
