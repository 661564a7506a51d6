import fcntl
import os
import tempfile
from pathlib import Path

import pytest

from tests.support import engine
from tests.support.callers import Callers
from tests.support.rootless import borrow
from tests.support.servers import Server, certify
from tests.support.user import User

ENGINE = "PATCHLAB_TEST_ENGINE_FOLDER"
# These depend most on the engine, so CI runs them on the system's Podman too.
ON_BOTH_ENGINES = {"test_session", "test_installing", "test_running"}


def pytest_addoption(parser):
    parser.addoption("--container-host", action="store_true", help="Reach Podman through CONTAINER_HOST.")
    parser.addoption("--engine", type=Path, help="Keep Podman's storage in this short path, for later runs to use.")
    parser.addoption("--cases", type=int, help="How many cases each property test tries.")
    parser.addoption("--megabytes", type=int, default=100, help="The size of the large file that is streamed.")
    parser.addoption("--no-fork", action="store_true", help="Start a new Python for every command.")
    parser.addoption("--pictures", type=Path, help="Save a picture of each of the web app's screens in this folder.")
    parser.addoption("--seed", type=int, default=1, help="The seed of the property and kill tests.")


def pytest_configure(config):
    """One Podman serves every worker. The first test that needs it sets it up."""
    if hasattr(config, "workerinput"):
        return
    kept = config.getoption("engine")
    folder = kept.resolve() if kept else Path(tempfile.mkdtemp(prefix="pl-", dir="/tmp"))  # Short, for its sockets.
    folder.mkdir(exist_ok=True)
    if not kept:
        config.add_cleanup(lambda: engine.tear_down(folder))
    os.environ[ENGINE] = str(folder)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    # The longest go first and the shortest last, so that no core is idle at the end.
    items.sort(key=lambda item: bool(item.get_closest_marker("pure")) - bool(item.get_closest_marker("thorough")))
    for item in items:
        chosen = item.get_closest_marker("session") or item.path.parent.name in ("gateway", "services")
        if chosen and not item.get_closest_marker("pure"):
            item.add_marker("podman5")
            if item.path.stem not in ON_BOTH_ENGINES:
                item.add_marker("podman5_only")


@pytest.fixture(scope="session")
def engine_folder(pytestconfig):
    folder = Path(os.environ[ENGINE])
    with (folder / "set-up.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "builder").exists():
            if not (folder / "storage.conf").exists():
                engine.set_up(folder)
            certify(folder)
            (folder / "builder").mkdir()
            User(folder / "builder", folder).run("build-image", "--tools=shell")
        if pytestconfig.getoption("container_host") and not (folder / "run" / "user.sock").exists():
            engine.start_service(folder)
    return folder


@pytest.fixture(autouse=True)
def user(tmp_path, monkeypatch, pytestconfig, request):
    """Every test has a scratch home and a scrubbed environment, whether it asks for them or not."""
    pure = request.node.get_closest_marker("pure")
    folder = Path(os.environ[ENGINE]) if pure else request.getfixturevalue("engine_folder")
    user = User(tmp_path.resolve(), folder, forking=not pytestconfig.getoption("no_fork"))
    if pure:  # If it asks for Podman after all, it finds none.
        user.environment["CONTAINER_HOST"] = f"unix://{folder}/no-podman.sock"
    for name in [name for name in os.environ if not name.startswith("PYTEST_")]:
        monkeypatch.delenv(name)
    for name, value in user.environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(user.folder)
    yield user
    if not pure:
        user.leave()


@pytest.fixture
def project(user):
    return user.repository()


@pytest.fixture
def rootless(user):
    yield from borrow(user)


@pytest.fixture
def serve(user):
    """Starts a server; with `tls`, one whose certificate `User.use_curl` trusts."""
    servers = []

    def start(tls=False, certificate=None):
        servers.append(Server(certify(user.engine) if tls else certificate))
        return servers[-1]

    yield start
    for server in servers:
        server.close()


@pytest.fixture
def callers(user):
    callers = Callers(user)
    yield callers
    callers.close()
