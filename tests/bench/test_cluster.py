"""A real scheduler and two workers on loopback, each with a home of its own."""

import json
import os
import signal
import sys
from contextlib import suppress

import pytest

from tests.bench.test_network import GET
from tests.support import suites
from tests.support.suites import MEND
from tests.support.user import User, wait_until

# It fails at the task `three`, and takes long enough to be caught at work.
AGENT = f'{MEND}; echo "${{KEY#made-up-}}"; test $word != three || rm kept; sleep 2'


@pytest.fixture
def cluster(user):
    processes, file = [], user.folder / "scheduler.json"

    def start(name, *arguments):
        (user.folder / name).mkdir()
        host = User(user.folder / name, user.engine)
        host.environment["KEY"] = f"made-up-{name}"
        command = ["sh", "-c", 'exec "$@" >log 2>&1', "sh", sys.executable, "-m", "dask"]
        processes.append(
            host.start(
                *arguments, "--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0", command=command
            )
        )
        host.process = processes[-1]
        return host

    start("scheduler", "scheduler", "--port=0", f"--scheduler-file={file}")
    wait_until(lambda: file.exists() and file.read_text().endswith("}"))
    address = json.loads(file.read_text())["address"]
    workers = [start(name, "worker", address, "--nthreads=1", "--no-nanny", "--local-directory=.") for name in "ab"]
    wait_until(lambda: sum("Registered to" in log.read_text() for log in user.folder.glob("[ab]/log")) == 2)
    yield address, workers
    for process in processes:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


@pytest.mark.slow
def test_with_a_worker_killed_each_task_has_one_result_which_is_the_local_runs(user, tasks, cluster):
    address, (doomed, survivor) = cluster
    flags = [f"--agent={AGENT}", "--network=none", "-eKEY"]
    process = user.start("bench", "run", tasks.path, "--json", *flags, "--scheduler", address)
    wait_until(doomed.containers)
    # From here on, only what the client has sent can be of use to a worker.
    (tasks.path / "objects").rename(tasks.path / "away")
    os.killpg(doomed.process.pid, signal.SIGKILL)
    output, errors = process.communicate(timeout=200)
    assert process.returncode == 0, errors
    (tasks.path / "away").rename(tasks.path / "objects")

    run, local = json.loads(output), tasks("run", *flags, "--jobs=3", environment={"KEY": "made-up-here"})
    assert (
        tasks.classes(run)
        == tasks.classes(local)
        == [("one", 1, "solved"), ("three", 1, "regression"), ("two", 1, "solved")]
    )
    folder, local_folder = (tasks.path / "runs" / one["run"] for one in (run, local))
    assert (folder / "trace.jsonl").read_text().count('"graded"') == 3
    assert {path.read_text() for path in folder.glob("attempts/*/1/agent.log")} == {"b\n"}
    for path in folder.glob("attempts/*/1/work.patch"):
        assert path.read_bytes() == (local_folder / path.relative_to(folder)).read_bytes()
    assert (survivor.containers(), list(survivor.folder.rglob("*.pack"))) == ([], [])
    doomed.run("gc")
    doomed.run("list")
    assert doomed.containers() == []


@pytest.mark.slow
def test_a_worker_honours_the_projects_hosts(user, cluster, serve):
    project = suites.wrong_words(user)
    suites.mend(project, "one")
    user.bench("mine", project, "--out=tasks", suites.TEST)
    allowed, denied = hosts = [f"127.0.0.1:{serve().port}" for _ in range(2)]
    project.write({".patchlab.json": json.dumps({"network": {"allow_hosts": hosts, "deny_hosts": [denied]}})})
    user.run("trust", project, "--yes")
    run = user.bench("run", "tasks", f"--agent={GET}get {allowed}; get {denied}", "--scheduler", cluster[0])
    assert next(user.folder.glob(f"tasks/runs/{run['run']}/attempts/*/1/agent.log")).read_text() == "200\n403\n"
