"""A forge on loopback: git over HTTPS, and the parts of GitHub's and GitLab's REST APIs that Patchlab uses.

It follows their references for issues, pull requests and merge requests, and refuses any field that those lack.
It is also the user's proxy, and tunnels only to itself, so neither git, gh nor glab can reach anything else.
"""

import base64
import json
import re
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

from tests.support.user import Repository

SERVER, TOKEN = "forge.test", "made-up-forge-token"
CERTIFY = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={SERVER}"


class Forge(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self, user, kind="github"):
        super().__init__(("127.0.0.1", 0), Handler)
        self.user, self.folder = user, user.folder / "forge"
        self.projects, self.issues, self.pulls, self.refused, self.read_only = [], {}, [], [], False
        self.folder.mkdir()
        certificate, key = self.folder / "forge.pem", self.folder / "forge.key"
        command = [*CERTIFY.split(), "-addext", f"subjectAltName=DNS:{SERVER}", "-keyout", key, "-out", certificate]
        subprocess.run(command, check=True, capture_output=True)
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(certificate, key)
        user.environment |= dict.fromkeys(("https_proxy", "http_proxy"), f"http://127.0.0.1:{self.server_address[1]}")
        user.environment |= dict.fromkeys(("SSL_CERT_FILE", "GIT_SSL_CAINFO"), str(certificate))
        user.environment |= {"GH_NO_UPDATE_NOTIFIER": "1", "GH_TELEMETRY": "false", "DO_NOT_TRACK": "1"}
        user.environment |= {"GLAB_CHECK_UPDATE": "false", "GLAB_SEND_TELEMETRY": "false"}
        if kind == "github":
            login = f"oauth_token: {TOKEN}, user: me"
            user.write(".config/gh/hosts.yml", f"{SERVER}: {{{login}, users: {{me: {{oauth_token: {TOKEN}}}}}}}\n")
            user.write(".config/gh/config.yml", 'version: "1"\n')
        else:
            user.write(".config/glab-cli/config.yml", f"hosts:\n  {SERVER}:\n    token: {TOKEN}\n    user: me\n")
            (user.home / ".config/glab-cli/config.yml").chmod(0o600)
        user.write(".git-credentials", f"https://me:{TOKEN}@{SERVER}\n")
        user.write(".gitconfig", (user.home / ".gitconfig").read_text() + "[credential]\nhelper = store\n")
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def host(self, repository, path, remote="origin"):
        """Make a project of a repository, and return its bare copy."""
        repository.git("clone", "--quiet", "--bare", ".", self.folder / f"{path}.git")
        repository.git("remote", "add", remote, f"https://{SERVER}/{path}.git")
        self.projects.append(path)
        return self.bare(path)

    def bare(self, path):
        return Repository(self.user, self.folder / f"{path}.git")

    def open_pulls(self, project):
        return [one for one in self.pulls if one["project"] == project and one["open"]]

    def add_pull(self, project, base, source, branch, **fields):
        """None if a branch is missing, or if it has an open request."""
        ends = ((project, base), (source, branch))
        if not all(self.bare(path).git("branch", "--list", name) for path, name in ends):
            return None
        if any((one["source"], one["branch"]) == (source, branch) for one in self.open_pulls(project)):
            return None
        place = {"project": project, "base": base, "source": source, "branch": branch}
        self.pulls.append({"number": 100 + len(self.pulls), "open": True, **place, **fields})
        return self.pulls[-1]

    def github(self, method, project, path, query, body):
        def view(one):
            url = f"https://{SERVER}/{project}/pull/{one['number']}"
            return {key: one[key] for key in ("number", "title", "body")} | {
                "html_url": url,
                "base": {"ref": one["base"]},
            }

        match method, path:
            case "GET", ["issues", number] if (project, int(number)) in self.issues:
                return 200, self.issues[project, int(number)]
            case "GET", ["pulls", number] if 0 <= int(number) - 100 < len(self.pulls):
                return 200, view(self.pulls[int(number) - 100])
            case "GET", ["pulls"] if query.keys() == {"state", "head"} and query["state"] == "open":
                heads = {f"{one['source'].split('/')[0]}:{one['branch']}": one for one in self.open_pulls(project)}
                return 200, [view(one) for head, one in heads.items() if head == query["head"]]
            case "POST", ["pulls"] if {"title", "head", "base"} <= body.keys() and len(body.get("body", "")) <= 65536:
                owner, _, branch = body.pop("head").rpartition(":")
                source = f"{owner}/{project.split('/')[1]}" if owner else project
                known = body.keys() <= {"title", "base", "body", "draft", "maintainer_can_modify"}
                made = known and self.add_pull(project, source=source, branch=branch, **body)
                return (201, view(made)) if made else (422, {"message": "Validation Failed"})
            case "PATCH", ["pulls", number] if body.keys() <= {"title", "body", "base"}:
                self.pulls[int(number) - 100].update(body)
                return 200, view(self.pulls[int(number) - 100])
        return 404, {"message": "Not Found"}

    def gitlab(self, method, project, path, query, body):
        def view(one):
            url = f"https://{SERVER}/{one['project']}/-/merge_requests/{one['number']}"
            place = {"target_branch": one["base"], "source_project_id": self.projects.index(one["source"]) + 1}
            return {"iid": one["number"], "web_url": url, "title": one["title"], "description": one["body"], **place}

        match method, path:
            case "GET", []:
                return 200, {"id": self.projects.index(project) + 1}
            case "GET", ["issues", number] if issue := self.issues.get((project, int(number))):
                return 200, {"title": issue["title"], "description": issue["body"]}
            case "GET", ["merge_requests"] if query.keys() == {"state", "source_branch"} and query["state"] == "opened":
                return 200, [view(one) for one in self.open_pulls(project) if one["branch"] == query["source_branch"]]
            case "POST", ["merge_requests"]:
                target = self.projects[body.pop("target_project_id") - 1] if "target_project_id" in body else project
                text = {"title": body.pop("title"), "body": body.pop("description", None)}
                base, branch = body.pop("target_branch"), body.pop("source_branch")
                made = not body and self.add_pull(target, base, project, branch, **text)
                return (201, view(made)) if made else (409, {"message": ["Refused"]})
            case "PUT", ["merge_requests", number] if body.keys() == {"description"}:
                self.pulls[int(number) - 100]["body"] = body["description"]
                return 200, view(self.pulls[int(number) - 100])
        return 404, {"message": "404 Not found"}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_CONNECT(self):
        if self.path != f"{SERVER}:443":
            self.server.refused.append(self.path)
            self.send_error(403)
            return
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        with self.server.tls.wrap_socket(self.connection, server_side=True) as tunnel:
            Handler(tunnel, self.client_address, self.server)
        self.close_connection = True

    def do_GET(self):
        url, content = urlsplit(self.path), self._content()
        given = self.headers.get("Private-Token") or self.headers.get("Authorization", "").rpartition(" ")[2]
        signed_in = given in (TOKEN, base64.b64encode(f"me:{TOKEN}".encode()).decode())
        api = re.fullmatch(r"/api/(?:v3/repos/([^/]+/[^/]+)|v4/projects/([^/]+))(.*)", url.path)
        if not signed_in and (api or "git-receive-pack" in self.path):
            self._send(401, b'{"message": "Bad credentials"}', {"WWW-Authenticate": 'Basic realm="forge"'})
        elif not api:
            self._git(url, content)
        elif self.server.read_only and self.command != "GET":
            self._send(403, b'{"message": "Resource not accessible"}')
        else:
            answer = self.server.github if api[1] else self.server.gitlab
            request = (unquote(api[1] or api[2]), api[3].split("/")[1:], dict(parse_qsl(url.query)))
            status, value = answer(self.command, *request, json.loads(content or "{}"))
            self._send(status, json.dumps(value).encode())

    do_POST = do_PATCH = do_PUT = do_GET

    def _content(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        content = b""
        while piece := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]:
            content += piece
        return content

    def _git(self, url, content):
        variables = {
            "GIT_PROJECT_ROOT": str(self.server.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "me",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": url.path,
            "QUERY_STRING": url.query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
        }
        environment = self.server.user.environment | variables
        done = subprocess.run(["git", "http-backend"], input=content, env=environment, capture_output=True)
        head, _, body = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        self._send(int(headers.pop("Status", "200")[:3]), body, headers)

    def _send(self, status, body, headers=None):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
