"""A user with a scratch home, who runs the real command against real git and real Podman."""

import fcntl
import io
import json
import os
import signal
import stat
import subprocess
import sys
import tarfile
import time
from contextlib import suppress
from pathlib import Path

import pexpect

from patchlab.context import Context
from patchlab.engine.connection import PodmanError
from patchlab.locks import is_held
from tests.support import engine, forks

GIT_IDENTITY = "[user]\nname = Test User\nemail = user@example.test\n[init]\ndefaultBranch = main\n"
# Runs patchlab, and adds its peak memory in KiB to the file `peak`.
MEASURED = """
import atexit, runpy
atexit.register(lambda: open("peak", "a").write(open("/proc/self/status").read().split("VmHWM:")[1].split()[0] + " "))
runpy.run_module("patchlab", run_name="__main__")
"""


def here():
    """The Context of a call from the test's own process, whose environment and folder are the scratch user's."""
    return Context.of_process()


def files_in(folder):
    """Everything that git could tell apart: each path's kind, and its bytes or target."""
    found = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name != ".git"]
        for path in (Path(parent, name) for name in (*folders, *names) if name != ".git"):
            name = str(path.relative_to(folder))
            if path.is_symlink():
                found[name] = ("link", os.fsencode(os.readlink(path)))
            elif path.is_file():
                found[name] = ("executable" if path.stat().st_mode & stat.S_IXUSR else "file", path.read_bytes())
    return found


def files_of_tar(stream):
    with tarfile.open(fileobj=io.BytesIO(stream)) as archive:
        return {
            one.name[2:]: ("link", os.fsencode(one.linkname))
            if one.issym()
            else ("executable" if one.mode & stat.S_IXUSR else "file", archive.extractfile(one).read())
            for one in archive
            if one.issym() or one.isreg()
        }


def heed_signals():
    """Tests that are run in the background, or under nohup, would pass on their deafness."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.1)


class Repository:
    def __init__(self, user, path):
        self.user, self.path = user, path

    def __fspath__(self):
        return str(self.path)

    __str__ = __fspath__

    def __truediv__(self, name):
        return self.path / name

    def git(self, *arguments, stdin=None, check=True):
        done = subprocess.run(
            ["git", *map(str, arguments)], cwd=self.path, env=self.user.environment, input=stdin, capture_output=True
        )
        assert not (check and done.returncode), done.stderr
        return os.fsdecode(done.stdout).removesuffix("\n")

    def write(self, files):
        for name, content in files.items():
            (self / name).parent.mkdir(parents=True, exist_ok=True)
            (self / name).write_bytes(content.encode() if isinstance(content, str) else content)

    def commit(self, files=None, message="A commit"):
        self.write(files or {})
        self.git("add", "-A")
        self.git("commit", "--quiet", "--allow-empty", "-m", message)

    def read(self, name):
        return (self / name).read_text()

    def files(self):
        return files_in(self.path)

    def subjects(self, ref="HEAD"):
        return self.git("log", "--format=%s", ref).split("\n")

    def patch(self, files, name="change.patch"):
        """A patch file that writes these files, and deletes those that are None."""
        self.write({path: content for path, content in files.items() if content is not None})
        for path in (path for path, content in files.items() if content is None):
            (self / path).unlink()
        self.git("add", "--all", "--force", *files)
        self.git("diff", "--cached", "--binary", f"--output={self.user.folder / name}")
        self.git("reset", "--quiet", "--hard")
        return self.user.folder / name

    def lab_refs(self):
        return self.git("for-each-ref", "--format=%(refname)", "refs/heads/patchlab", "refs/patchlab").split()

    def fingerprint(self):
        """All that Patchlab promises not to touch."""
        folder = self.path / self.git("rev-parse", "--git-dir")
        names = ("index", "HEAD", "config", "refs/stash", "refs/heads/main", "logs/HEAD")
        return self.files(), {name: (folder / name).read_bytes() for name in names if (folder / name).exists()}


class User:
    command = (sys.executable, "-m", "patchlab")

    def __init__(self, folder, engine_folder, *, forking=False):
        self.forking, self.is_warm = forking, False
        self.folder, self.engine, self.home = folder, engine_folder, folder / "home"
        self.home.mkdir()
        (self.home / ".gitconfig").write_text(GIT_IDENTITY)
        self.state = self.home / ".local" / "share" / "patchlab"
        self.environment = engine.engine_environment(engine_folder) | {
            "HOME": str(self.home),
            "LANG": "C.UTF-8",
            "TERM": "xterm",
            "GIT_CONFIG_NOSYSTEM": "1",
            "KF_RULE_CACHE_DIR": str(engine_folder / "secret-rules"),  # Or each test would compile them.
            "PYTHONPATH": str(engine.PROJECT),
        }
        if (service := engine_folder / "run" / "user.sock").exists():
            self.environment["CONTAINER_HOST"] = f"unix://{service}"

    def repository(self, name="project", files=None, *, commit=True):
        (self.folder / name).mkdir(parents=True)
        repository = Repository(self, self.folder / name)
        repository.git("init", "--quiet")
        files = {"a.txt": "one\ntwo\nthree\n", "b.txt": "b\n"} if files is None else files
        repository.commit(files, "First") if commit else repository.write(files)
        return repository

    def configure(self, text):
        self.write(".config/patchlab/configuration.yaml", text)

    def add_tool(self, name, text):
        self.write(f".config/patchlab/tools/{name}.yaml", manifest(name, text))

    def use_curl(self, manifest="", configuration=""):
        """Add the tool `curl`: a shell that has it, and trusts the tests' servers."""
        self.write("trusted.pem", (self.engine / "trusted.pem").read_text())
        self.configure("ca_certificates: [~/trusted.pem]\n" + configuration)
        self.add_tool("curl", "dockerfile: {install: [sh /opt/patchlab/prepare.sh packages curl]}\n" + manifest)

    def closed(self, source, script, *flags, **keywords):
        """A session of that tool under an allowlist."""
        return self.session(source, script, "--network=allowlist", "--timeout=60", *flags, tool="curl", **keywords)

    def write(self, name, text):
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        (self.home / name).write_text(text)
        return self.home / name

    def start(self, *arguments, cwd=None, environment=None, command=None, preexec_fn=None):
        return subprocess.Popen(
            [*(command or self.command), *map(str, arguments)],
            cwd=cwd or self.folder,
            env=self.environment | (environment or {}),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
            preexec_fn=preexec_fn,
        )

    def run(self, *arguments, code=0, stdin=b"", cwd=None, environment=None, command=None):
        """Run patchlab. The result has `out`, `err` and `stdout_bytes`."""
        program, *words = map(str, [*(command or self.command), *arguments])
        if self.is_warm and {"create", "resume", "verify", "gc"} & set(
            words
        ):  # Or it would find the next spare half made.
            self.wait_for_cache()
        if self.forking and program == sys.executable and words[0] != "-c":
            process = forks.run(words, os.fspath(cwd or self.folder), self.environment | (environment or {}), stdin)
            process.stdout_bytes, errors = process.stdout, process.stderr
        else:
            process = self.start(*arguments, cwd=cwd, environment=environment, command=command)
            process.stdout_bytes, errors = process.communicate(stdin, timeout=300)
        process.out, process.err = os.fsdecode(process.stdout_bytes), os.fsdecode(errors)
        assert code is None or process.returncode == code, f"exit {process.returncode}: {process.err[-2000:]}"
        assert "Traceback" not in process.err or "--verbose" in arguments
        assert "This is a bug" not in process.err, process.err
        return process

    def json(self, name, *arguments, **keywords):
        return json.loads(self.run(name, "--json", *arguments, **keywords).out)

    def error(self, name, *arguments, code=None, **keywords):
        expected = code or (125 if name in ("create", "resume", "exec") else 1)
        return self.json(name, *arguments, code=expected, **keywords)["error"]

    def session(self, source, script, *flags, tool="shell", **keywords):
        """Create a lab whose tool runs a script. The result has `id` and `report` as well."""
        return self._session("create", source, "--tool", tool, "--network=none", "-p", script, *flags, **keywords)

    def resume(self, lab, script, *flags, **keywords):
        return self._session("resume", lab, "-p", script, *flags, **keywords)

    def _session(self, name, *arguments, **keywords):
        done = self.run(name, "--json", *arguments, **keywords)
        done.report = json.loads(done.out)
        done.id, done.folder = done.report["id"], Path(done.report["folder"])
        return done

    def verify(self, *arguments, **keywords):
        """The report, with `classes` by test id and the `kinds` of its diagnoses as well."""
        done = self.run("verify", "--json", *arguments, code=None, **keywords)
        report = json.loads(done.out)
        assert done.returncode == (report.get("verdict") != "verified") and "error" not in report, done.err
        print(done.err)
        classes = {test["id"]: test["class"] for test in report["tests"]}
        return report | {"classes": classes, "kinds": [one["kind"] for one in report["diagnoses"]]}

    def bench(self, name, *arguments, **keywords):
        return json.loads(self.run("bench", name, "--json", *arguments, **keywords).out)

    def idle(self, source, *flags):
        """Create a lab that is left running."""
        return self.json("create", source, "--tool=shell", "--network=none", "--no-interactive", *flags)["id"]

    def shell(self, lab, script, **keywords):
        return self.run("exec", lab, "--", "bash", "-ec", script, **keywords).out

    def sandbox_files(self, lab):
        return files_of_tar(self.run("exec", lab, "--", "tar", "--exclude=.git", "-cf", "-", ".").stdout_bytes)

    def at_terminal(self, *arguments, size=(50, 200), cwd=None):
        return pexpect.spawn(
            self.command[0],
            [*self.command[1:], *map(str, arguments)],
            cwd=cwd or self.folder,
            env=self.environment,
            dimensions=size,
            encoding="utf-8",
            timeout=60,
            preexec_fn=heed_signals,
        )

    def lab(self, lab):
        return next(one for one in self.json("list") if one["id"] == lab)

    def record(self, lab):
        return json.loads((self.state / "labs" / lab / "lab.json").read_text())

    def podman(self, *arguments, **keywords):
        return engine.podman(self.engine, *arguments, **keywords)

    def containers(self):
        """Without the one that makes spare checkouts, which comes and goes in the background."""
        names = self.podman("ps", "--all", "--format={{.Names}}", f"--filter=label=patchlab.state={self.state}").split()
        return [name for name in names if not name.startswith("patchlab-checkout-")]

    def remove(self, *paths):
        """Files that may belong to a container's user."""
        command = ["rm", "-rf", *paths]
        self.podman("unshare", *command) if os.geteuid() else subprocess.run(command, check=True)

    def wait_for_cache(self):
        for path in self.state.glob("locks/checkout-*"):
            with path.open() as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                complaint = lock.read()
                assert not complaint, complaint

    def warm(self, source, *flags):
        """Have later sandboxes start from a cached checkout of the source as it is now."""
        self.configure("checkout_cache: {least_files: 0}\n")
        lab = self.session(source, "true", *flags).id
        self.wait_for_cache()
        self.run("destroy", lab)
        self.is_warm = True

    def watchers(self):
        """The ids of the processes that make its labs' automatic checkpoints. Each holds a lock that has its id."""
        texts = [path.read_text() for path in self.state.glob("labs/*/watcher-*") if is_held(path)]
        return [int(text) for text in texts if text]

    def leave(self):
        for watcher in self.watchers():
            with suppress(ProcessLookupError):
                os.kill(watcher, signal.SIGKILL)
        self.wait_for_cache()
        if (self.state / "cache").exists():  # Through the API, since each `podman` command takes 0.1 s to start.
            with Context(engine.engine_environment(self.engine), self.folder) as context:
                filters = json.dumps({"label": [f"patchlab.state={self.state}"]})
                for one in context.engine.connection.listing("/containers/json", all=True, filters=filters):
                    with suppress(PodmanError):
                        context.engine.containers.remove(one["Id"])


def manifest(name, extra=""):
    """A tool on the same image as `shell`, so that it builds in a moment."""
    fields = {
        "name": name,
        "display_name": name.title(),
        "base_image": "debian:trixie-slim",
        "image_user": "patchlab",
        "launch_command": "[bash]",
        "prompt_command": '[bash, -c, "{prompt}"]',
    }
    given = {line.partition(":")[0] for line in extra.splitlines()}
    return "".join(f"{field}: {value}\n" for field, value in fields.items() if field not in given) + extra
