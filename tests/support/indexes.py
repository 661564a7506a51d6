"""Package indexes of the tests' own, for pip and for npm."""

import base64
import hashlib
import io
import json
import tarfile
import zipfile

from tests.support.servers import Handler

PASSWORD, TOKEN = "made-up-index-password", "made-up-index-token"
BASIC = "Basic " + base64.b64encode(f"me:{PASSWORD}".encode()).decode()


class _Index(Handler):
    def do_GET(self):
        self.server.seen.append(f"{self.requestline}\n{self.headers}")
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        kind, content = self.server.pages.get(self.path, ("text/plain", b""))
        welcome = self.server.login in (None, self.headers["Authorization"])
        self.send_response(401 if not welcome else 200 if content else 404)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", len(content) * welcome)
        self.end_headers()
        self.wfile.write(content * (welcome and self.command != "HEAD"))

    do_HEAD = do_PUT = do_POST = do_GET


def as_index(server, url, login=None):
    server.RequestHandlerClass, server.url, server.login, server.pages = _Index, url, login, {}
    return server


def add_wheel(index, name, files=None):
    """`files` is the server that has the wheel, if that is another."""
    files, stream, info = files or index, io.BytesIO(), f"{name}-1.0.dist-info"
    with zipfile.ZipFile(stream, "w") as wheel:
        wheel.writestr(f"{name}.py", "")
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")
    file = f"{name}-1.0-py3-none-any.whl"
    files.pages[f"/files/{file}"] = ("application/zip", stream.getvalue())
    index.pages[f"/ours/simple/{name}/"] = ("text/html", f'<a href="{files.url}/files/{file}">{file}</a>'.encode())


def add_node_package(index, name):
    stream, version = io.BytesIO(), {"name": name, "version": "1.0.0"}
    with tarfile.open(fileobj=stream, mode="w:gz") as archive:
        for path, text in (("package.json", json.dumps(version)), ("index.js", "")):
            member = tarfile.TarInfo(f"package/{path}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    index.pages[f"/npm/{name}.tgz"] = ("application/gzip", stream.getvalue())
    digest = base64.b64encode(hashlib.sha512(stream.getvalue()).digest()).decode()
    version["dist"] = {"tarball": f"{index.url}/npm/{name}.tgz", "integrity": f"sha512-{digest}"}
    page = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    index.pages[f"/npm/{name}"] = ("application/json", json.dumps(page).encode())
