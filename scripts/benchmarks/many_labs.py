"""Commands and the Python API, with many labs."""

import sys
from concurrent.futures import ThreadPoolExecutor

import psutil

from patchlab import Patchlab
from scripts.benchmarks.projects import EDIT, EDITED
from scripts.benchmarks.setting import Setting
from scripts.benchmarks.timing import Timings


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
