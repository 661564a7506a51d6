"""Commands and the Python API, with many labs."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil

from patchlab import Patchlab
from scripts.benchmarks.projects import EDIT, EDITED
from scripts.benchmarks.setting import Setting
from scripts.benchmarks.timing import Timings
from tests.support import agent
from tests.support.user import wait_until


def commands(setting: Setting) -> None:
    with setting.user() as user:
        timings, project = Timings(), user.repository()
        for _ in range(200):
            user.session(project, EDIT)
        print("\nCommands, with 200 labs; seconds")
        for _ in range(setting.runs * 4):
            timings.time("import click", lambda: user.run(command=[sys.executable, "-c", "import click"]))
            timings.time("--help", lambda: user.run("--help"))
            timings.time("list", lambda: user.run("list"))
        timings.report("import click")


def activity(setting: Setting) -> None:
    """20 running labs, each with a gateway, a watcher, and a tool that reports its activity and has changed a file."""
    with setting.user() as user:
        timings, project, client = Timings(), user.repository(), Patchlab(environment=user.environment)
        agent.add(user)
        labs = [agent.start(user, project, "--network=allowlist") for _ in range(20)]
        for lab in labs:
            user.run("send", lab, "echo edit > edit.txt")
        user.run("wait", "--all", "--timeout=5m", *labs)
        assert {(one.activity, one.change.files) for one in client.labs()} == {("idle", 1)}

        def await_activity(lab: str, wanted: str) -> float:
            wait_until(lambda: next(one for one in client.labs() if one.id == lab).activity == wanted)
            return time.time()

        print("\nWith 20 running labs; seconds. A delay is from a tool's signal until `labs()` has it.")
        for number in range(setting.runs * 4):
            timings.time("--help", lambda: user.run("--help"))
            timings.time("list", lambda: user.run("list"))
            lab = labs[number % len(labs)]
            for wanted in ("working", "waiting", "working", "idle"):
                # The signal waits for a set time, so that starting `podman exec` is not counted.
                due = int(time.time()) + 2
                script = f"while [ $(date +%s) -lt {due} ]; do sleep 0.02; done; /patchlab/activity {wanted}"
                user.podman("exec", "--detach", user.record(lab)["sandbox"]["container"], "sh", "-c", script)
                timings.seconds[f"delay of {wanted}"].append(await_activity(lab, wanted) - due)
        timings.report("--help")
        watchers = [*map(psutil.Process, user.watchers())]
        before = sum(sum(one.cpu_times()[:4]) for one in watchers)
        time.sleep(10)
        cpu = (sum(sum(one.cpu_times()[:4]) for one in watchers) - before) / 10 / len(watchers)
        memory = sum(one.memory_full_info().pss for one in watchers) / len(watchers) / 2**20
        print(f"Each of {len(watchers)} watchers takes {cpu:.1%} of a core and {memory:.0f} MiB.")


def library(setting: Setting) -> None:
    """200 labs through the Python API in this process, eight at a time. Each is made, read and destroyed."""
    with setting.user() as user:
        project, process = user.repository(), psutil.Process()
        client = Patchlab(environment=user.environment)

        def one_lab(_number: int) -> None:
            lab = client.lab(client.create(project, tool="shell", network="none", prompt=EDIT).result().id)
            assert [change.path for change in lab.diff()] == [EDITED]
            lab.destroy(force=True)

        print(f"\n{'labs':>6}{'MiB':>8}{'open files':>12}{'threads':>9}{'children':>10}")
        for done in range(40, 201, 40):
            with ThreadPoolExecutor(8) as threads:
                [*threads.map(one_lab, range(40))]
            counts = f"{process.num_fds():12}{process.num_threads():9}{len(process.children()):10}"
            print(f"{done:6}{process.memory_info().rss / 2**20:8.1f}{counts}", flush=True)
