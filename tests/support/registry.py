"""An OCI registry on this machine's loopback that has devcontainer features, and asks for a token as public ones do."""

import hashlib
import io
import json
import subprocess
import tarfile
from http.server import BaseHTTPRequestHandler

from tests.support.servers import Server


def feature_files(script, **metadata):
    return {"devcontainer-feature.json": json.dumps(metadata), "install.sh": f"#!/bin/sh\n{script}\n"}


def archive_of(files, mode="w"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(f"./{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return buffer.getvalue()


class Registry(Server):
    def __init__(self, folder):
        self.certificate, self.files = folder / "registry.pem", {}
        command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        command += ["-subj", "/CN=registry", "-addext", "subjectAltName=IP:127.0.0.1", "-out", self.certificate]
        subprocess.run([*command, "-keyout", self.certificate.with_suffix(".key")], check=True, capture_output=True)
        super().__init__(self.certificate)
        self.RequestHandlerClass, self.host = Handler, f"127.0.0.1:{self.port}"

    def publish(self, name, script, **metadata):
        """Returns its reference."""
        archive = archive_of(feature_files(script, **metadata))
        digest = f"sha256:{hashlib.sha256(archive).hexdigest()}"
        self.files[f"/v2/team/{name}/manifests/1"] = json.dumps({"layers": [{"digest": digest}]}).encode()
        self.files[f"/v2/team/{name}/blobs/{digest}"] = archive
        return f"{self.host}/team/{name}:1"


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.seen.append(self.path)
        content = b'{"token": "made-up"}' if self.path.startswith("/token?") else self.server.files.get(self.path)
        refused = self.path.startswith("/v2/") and self.headers["Authorization"] != "Bearer made-up"
        self.send_response(401 if refused else 200 if content else 404)
        self.send_header("WWW-Authenticate", f'Bearer realm="https://{self.server.host}/token",service="registry"')
        self.end_headers()
        self.wfile.write(b"" if refused else content or b"")
