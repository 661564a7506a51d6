"""Times a whole round trip (create, one edit, exit, branch and patch on the host) beside two yardsticks."""

import argparse
import functools
import itertools
import json
import os
import random
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path

import psutil

from patchlab import Patchlab
from tests.support import engine, suites
from tests.support.crew import Crew
from tests.support.servers import Server
from tests.support.user import MEASURED, Repository, User, wait_until

SIZES = {"small": 50, "medium": 7_000, "large": 79_000}
EDITED = "benchmark.txt"
EDIT = f"echo edit >> {EDITED}"
SHELL = (engine.PROJECT / "tool_manifests/shell.yaml").read_text() + (
    "keys: [{variable: KEY, headers: [x-key], hosts: [model.test]}]\n"
)
PODMAN = f"podman {engine.RUNTIME}"
RUN = f"{PODMAN} run --network=none --ulimit=nofile=4096 --ulimit=nproc=4096"
# What similar tools do. Housekeeping is off, which is to its advantage.
COPY_RECIPE = f"""
    name=$({RUN} --detach {engine.BASE_IMAGE} sleep infinity)
    git ls-files -z --cached --others --exclude-standard | tar --null -T - -cf - |
        {PODMAN} exec -i $name sh -c 'mkdir /w && tar --no-same-owner -xf - -C /w'
    {PODMAN} exec -w /w $name sh -c 'git init -q && git add -Af && \\
        git -c gc.auto=0 -c user.name=b -c user.email=b@localhost commit -qm baseline'
    {PODMAN} exec -w /w $name sh -c '{EDIT}'
    {PODMAN} exec -w /w $name sh -c 'git add -A && git diff --cached --binary' | grep -q '^+edit'
    {PODMAN} rm --force --time=0 $name
"""
# One in ten of them fails until the edit is made.
MANY_TESTS = f"""
    grep -q edit {EDITED} || fault='<failure>The value is not the one that was expected.<\\/failure>'
    seq -f '<testcase classname="tests.test_module.TestSomething" name="test_a_case[%g]"></testcase>' 50000 |
        sed -e "/0]/s/></>$fault</" -e '1i <testsuite>' -e '$a </testsuite>' > $PATCHLAB_RESULTS/many.xml
"""


def generate(user: User, files: int) -> Repository:
    """Folders of 15 files of about 6 KB, three levels deep."""
    chance = random.Random(files)
    lines = [f"value_{number} = compute({chance.getrandbits(40)}, '{'x' * (number % 30)}')\n" for number in range(5000)]
    project = user.repository(files={}, commit=False)
    for number in range(files):
        folder = number // 15
        name = f"part{folder // 400}/group{folder // 20 % 20}/unit{folder % 20}/file{number}.txt"
        project.write({name: "".join(chance.choices(lines, k=chance.randint(10, 220)))})
    project.git("-c", "core.compression=1", "add", "-A")
    project.git("commit", "--quiet", "-m", "Generated")
    project.git("repack", "-adq", "--window=0")
    return project


def prepare(user: User, tree: str) -> Repository:
    user.write(".gitconfig", (user.home / ".gitconfig").read_text() + "[gc]\nauto = 0\n")
    if tree in SIZES:
        project = generate(user, SIZES[tree])
    else:
        project = Repository(user, user.folder / "project")
        Repository(user, user.folder).git("clone", "--quiet", Path(tree).resolve(), project)
    # The copy recipe installs nothing, so neither does Patchlab.
    unwanted = [
        "python",
        "node",
        "php",
        "go",
        "rust",
        "ruby",
        "java",
        "c",
        "make",
        "compose",
        "postgresql",
        "redis",
        "mariadb",
        "containerfile",
    ]
    project.commit({EDITED: "start\n", ".patchlab.json": json.dumps({"ignore_detected": unwanted})})
    time.sleep(1)  # Git reads again any file that is as new as its index.
    project.git("status")
    return project


class Benchmark:
    def __init__(self, user: User, project: Repository) -> None:
        self.user, self.project = user, project
        self.seconds: dict[str, list[float]] = defaultdict(list)

    def time(self, case: str, action: Callable[[], object]) -> object:
        start = time.perf_counter()
        result = action()
        self.seconds[case].append(time.perf_counter() - start)
        return result

    def shell(self, script: str) -> None:
        command = ["bash", "-ec", script]
        subprocess.run(command, cwd=self.project, env=self.user.environment, check=True, stdout=subprocess.DEVNULL)

    def session(self, case: str, *command: object, script: str = EDIT) -> str:
        done = self.time(case, lambda: self.user.run(*command, "--json", "-p", script))
        report = json.loads(done.out)
        assert b"\n+edit\n" in Path(report["patches"][str(self.project)]).read_bytes()
        self.user.wait_for_cache()
        return report["id"]

    def create(self, case: str, *flags: str) -> str:
        return self.session(case, "create", self.project, "--tool=shell", "--network=none", *flags)

    def create_behind_gateway(self) -> str:
        """With a key to broker, and one request through the gateway before the edit."""
        server = Server()
        flags = ["--tool=shell", "--allow-private-host=allowed.test", "--env=KEY=made-up"]
        script = f"git ls-remote http://allowed.test:{server.port}/ 2>/dev/null; {EDIT}"
        lab = self.session("gateway", "create", self.project, *flags, script=script)
        assert server.seen
        server.close()
        return lab

    def move_on(self) -> None:
        """The host gains a commit and an uncommitted edit."""
        self.project.commit({"committed.txt": f"{time.time()}\n"})
        self.project.write({"uncommitted.txt": f"{time.time()}\n"})

    def round(self, *, slow_cases: bool) -> None:
        self.time("floor", lambda: self.shell(f"{RUN} --rm {engine.BASE_IMAGE} true"))
        if slow_cases:
            self.time("copy recipe", lambda: self.shell(COPY_RECIPE))
            self.user.run("gc", "--older-than=0", "--force")
            self.user.run("destroy", self.create("cold"), "--force")
        self.move_on()
        self.user.run("destroy", self.create_behind_gateway(), "--force")
        self.move_on()
        self.user.run("destroy", self.create("no history", "--history=0"), "--force")
        self.move_on()
        lab = self.create("warm")
        self.move_on()
        self.session("resume", "resume", lab)
        self.time("diff", lambda: self.user.run("diff", lab))
        self.time("apply", lambda: self.user.run("apply", lab))
        self.user.run("destroy", lab, "--force")

    def footprint(self) -> None:
        def kilobytes(*folders: Path) -> int:
            command = ["du", "-skcx", *folders]  # Only in its namespace can a user read all of Podman's files.
            sizes = self.user.podman("unshare", *command) if os.geteuid() else subprocess.check_output(command)
            return int(sizes.split()[-2])

        folders = (self.user.state, self.user.engine / "storage", self.project / ".git")
        checkout = kilobytes(self.project.path) - kilobytes(folders[2])
        self.move_on()
        before = kilobytes(*folders)
        self.user.session(self.project, EDIT, command=[sys.executable, "-c", MEASURED])
        added = kilobytes(*folders) - before
        print(f"Patchlab's peak memory, warm: {int((self.user.folder / 'peak').read_text()) / 1024:.0f} MiB")
        print(f"Disk for a further lab: {added / 1024:.1f} MiB, {added / checkout:.1%} of the checkout")

    def report(self, *yardsticks: str) -> None:
        medians = {case: statistics.median(times) for case, times in self.seconds.items()}
        print(
            f"{'case':14}{'runs':>5}{'median':>9}{'least':>9}{'most':>9}", *(f"{'/ ' + one:>15}" for one in yardsticks)
        )
        for case, times in self.seconds.items():
            ratios = (f"{medians[case] / medians[one]:15.3f}" for one in yardsticks)
            print(f"{case:14}{len(times):5}{medians[case]:9.2f}{min(times):9.2f}{max(times):9.2f}", *ratios)


def round_trips(user: User, tree: str, runs: int, slow_runs: int) -> None:
    benchmark = Benchmark(user, prepare(user, tree))
    print(f"\n{tree}: {len(benchmark.project.git('ls-files').splitlines()):,} files; seconds")
    for number in range(runs):
        benchmark.round(slow_cases=number < slow_runs)
    benchmark.report("copy recipe", "floor")
    benchmark.footprint()


def verification(user: User, runs: int) -> None:
    """Each check takes no time, so a verification's time is nearly all Patchlab's."""
    project = prepare(user, "small")
    benchmark = Benchmark(user, project)
    patches = {
        "code": project.patch({EDITED: "edit\n"}, "code.patch"),
        "code and test": project.patch({EDITED: "edit\n", "tests/new": ""}, "both.patch"),
    }
    print("\nVerifying a patch, beyond the test runs; seconds")
    for _ in range(runs):
        benchmark.time("floor", lambda: benchmark.shell(f"{RUN} --rm {engine.BASE_IMAGE} true"))
        for case, patch in patches.items():
            command = functools.partial(user.json, "verify", project, "--patch", patch, f"--test=grep -q edit {EDITED}")
            report = benchmark.time(case, command)
            benchmark.seconds[case][-1] -= sum(run["seconds"] for run in report["runs"])
        flags = ["--patch", patches["code"], f"--test={MANY_TESTS}"]
        report = benchmark.time(
            "50,000 tests",
            functools.partial(user.json, "verify", project, *flags, command=[sys.executable, "-c", MEASURED]),
        )
        benchmark.seconds["50,000 tests"][-1] -= sum(run["seconds"] for run in report["runs"])
        assert len(report["tests"]) == 50_000
    benchmark.report("floor")
    peak = max(map(int, (user.folder / "peak").read_text().split()))
    print(f"Patchlab's peak memory, 50,000 tests: {peak / 1024:.0f} MiB")


def bench(user: User) -> None:
    """One task at a time, so that none waits for a core. The time is the whole command's, with its report."""
    words = [f"word{number}" for number in range(200)]
    project = suites.wrong_words(user, words)
    for word in words:
        project.git("rm", "--quiet", "--ignore-unmatch", "tests/word*")  # Every task has the same number of tests.
        suites.mend(project, word)
    print(f"\n{'bench':14}{'tasks':>6}{'seconds a task':>16}{'beyond agent and tests':>24}{'peak MiB':>10}")

    def measured(*arguments: object) -> tuple[dict, float, float]:
        start = time.perf_counter()
        output, errors = user.start(
            "bench", *arguments, "--json", command=[sys.executable, "-c", MEASURED]
        ).communicate()
        assert b'"error"' not in output, errors
        peak = int((user.folder / "peak").read_text().split()[-1]) / 1024
        return json.loads(output), time.perf_counter() - start, peak

    for count in (20, 200):
        found, seconds, peak = measured("mine", project, "--out=tasks", f"--max-commits={count}", suites.TEST)
        assert found["valid"] == count
        print(f"{'mine':14}{count:6}{seconds / found['new']:16.2f}{'':24}{peak:10.0f}")
        run, seconds, peak = measured("run", "tasks", f"--agent={suites.MEND}", "--network=none", "--jobs=1")
        assert run["solved"] == count
        results = [json.loads(path.read_text()) for path in Path(run["folder"]).glob("attempts/*/1/result.json")]
        # The agent is one `echo`. Its recorded time is nearly all its sandbox's, so that is not taken off.
        beyond = seconds - sum(one["test_seconds"] for one in results)
        print(f"{'run':14}{count:6}{seconds / count:16.2f}{beyond / count:24.2f}{peak:10.0f}", flush=True)


def unattended(user: User, runs: int) -> None:
    """The scripted tool and the tests take milliseconds, and are not taken off."""
    crew = Crew(user)
    benchmark = Benchmark(user, crew.project)
    print("\nA run; seconds")
    for number in range(runs + 1):
        benchmark.seconds = benchmark.seconds if number > 1 else defaultdict(list)  # The first builds the image.
        benchmark.time("floor", lambda: benchmark.shell(f"{RUN} --rm {engine.BASE_IMAGE} true"))
        lab = benchmark.time("run returns", crew.queue)["id"]
        wait_until(lambda lab=lab: not list(user.state.glob(f"queue/*{lab}")), 300)
        history = crew.record(lab)["history"]
        assert history[-1]["state"] == "succeeded"
        for step, following in itertools.pairwise(history):
            began, ended = (datetime.fromisoformat(one["started"]) for one in (step, following))
            if step["state"] == "reviewing":
                middle = datetime.fromisoformat(user.record(lab)["sessions"][-1]["started"])
                benchmark.seconds["verifying"].append((middle - began).total_seconds())
                began = middle
            benchmark.seconds[step["state"]].append((ended - began).total_seconds())
    benchmark.report("floor")


def locate(user: User, runs: int) -> None:
    """On real code: 2,000 files drawn from the libraries that are installed. Nothing is cached between runs."""
    libraries = Path(sysconfig.get_path("purelib"))
    paths = sorted(path for path in libraries.rglob("*.py") if "test" not in str(path.relative_to(libraries)))
    files = {str(path.relative_to(libraries)): path.read_bytes() for path in random.Random(1).sample(paths, 2000)}
    project = user.repository(files=files)
    benchmark = Benchmark(user, project)
    if model := os.environ.get("PATCHLAB_REPAIR_EMBEDDINGS"):
        user.environment["PATCHLAB_REPAIR_EMBEDDINGS"] = model
    command = [sys.executable, "-c", MEASURED.replace('"patchlab"', '"patchlab.repair"')]
    issue = "A request is retried for ever when the server closes the stream before it sends `Content-Length`"
    for provider in ["keyword", "hybrid", "graph"] * runs:
        flags = ["locate", f"--repo={project}", f"--issue={issue}", f"--provider={provider}"]
        assert len(benchmark.time(provider, functools.partial(user.json, *flags, command=command))) == 10
    size = sum(map(len, files.values())) / 2**20
    print(f"\nlocate, on {size:.0f} MiB, {'with' if model else 'without'} embeddings; seconds")
    benchmark.report()
    print(f"Peak memory: {max(map(int, (user.folder / 'peak').read_text().split())) / 1024:.0f} MiB")


def commands(user: User, runs: int) -> None:
    benchmark = Benchmark(user, user.repository())
    for _ in range(200):
        user.session(benchmark.project, EDIT)
    print("\nCommands, with 200 labs; seconds")
    for _ in range(runs * 4):
        benchmark.time("import click", lambda: user.run(command=[sys.executable, "-c", "import click"]))
        benchmark.time("--help", lambda: user.run("--help"))
        benchmark.time("list", lambda: user.run("list"))
    benchmark.report("import click")


def library(user: User) -> None:
    """200 labs through the Python API in this process, eight at a time. Each is made, read and destroyed."""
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "trees",
        nargs="+",
        help="a repository; small, medium or large to generate one; commands, verify, run, bench, library or locate",
    )
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--slow-runs", type=int, help="how many of them have the copy recipe and a cold create")
    options = parser.parse_args()
    podman_folder = Path(tempfile.mkdtemp(prefix="pl-", dir="/tmp"))
    try:
        engine.set_up(podman_folder)
        for tree in options.trees:
            with tempfile.TemporaryDirectory() as folder:
                user = User(Path(folder), podman_folder)
                user.write(".config/patchlab/tools/shell.yaml", SHELL)
                user.run("destroy", user.session(user.repository("first"), "true", "--network=allowlist").id)
                if tree == "commands":
                    commands(user, options.runs)
                elif tree == "verify":
                    verification(user, options.runs)
                elif tree == "bench":
                    bench(user)
                elif tree == "library":
                    library(user)
                elif tree == "run":
                    unattended(user, options.runs)
                elif tree == "locate":
                    locate(user, options.runs)
                else:
                    round_trips(user, tree, options.runs, options.slow_runs or options.runs)
                user.leave()
                user.remove(user.home)
    finally:
        engine.tear_down(podman_folder)


if __name__ == "__main__":
    main()
