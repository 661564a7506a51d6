"""A whole round trip: create, one edit, exit, and the branch and patch on the host."""

import itertools
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from scripts.benchmarks.projects import EDIT, prepare
from scripts.benchmarks.setting import Setting
from scripts.benchmarks.timing import PODMAN, RUN, Timings, peak_mebibytes
from tests.support import engine
from tests.support.servers import Server
from tests.support.user import MEASURED, Repository, User

FLAGS = ("--tool=shell", "--env=KEY=made-up")  # The default network, and a key to broker.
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


class RoundTrips(Timings):
    def __init__(self, user: User, project: Repository) -> None:
        super().__init__()
        self.user, self.project = user, project

    def shell(self, script: str) -> None:
        command = ["bash", "-ec", script]
        subprocess.run(command, cwd=self.project, env=self.user.environment, check=True, stdout=subprocess.DEVNULL)

    def run(self, *command: object, script: str = EDIT) -> str:
        report = json.loads(self.user.run(*command, "--json", "-p", script).out)
        assert b"\n+edit\n" in Path(report["patches"][str(self.project)]).read_bytes()
        return report["id"]

    def session(self, case: str, *command: object, script: str = EDIT) -> str:
        lab = self.time(case, lambda: self.run(*command, script=script))
        self.user.wait_for_cache()
        return lab

    def create(self, case: str, *flags: str, script: str = EDIT) -> str:
        return self.session(case, "create", self.project, *FLAGS, *flags, script=script)

    def create_cold(self) -> str:
        """One request through the gateway shows that it works."""
        server = Server()
        keeper = self.user.idle(self.user.folder / "first", "--network=allowlist")  # So that the images stay.
        self.user.run("gc", "--older-than=0", "--force")
        self.user.run("destroy", keeper)
        script = f"git ls-remote http://allowed.test:{server.port}/ 2>/dev/null; {EDIT}"
        lab = self.create("cold", "--allow-private-host=allowed.test", script=script)
        assert server.seen
        server.close()
        return lab

    def move_on(self) -> None:
        """The host gains a commit and an uncommitted edit."""
        self.project.commit({"committed.txt": f"{time.time()}\n"})
        self.project.write({"uncommitted.txt": f"{time.time()}\n"})

    def round(self, *, slow_cases: bool) -> None:
        if slow_cases:
            self.time("copy recipe", lambda: self.shell(COPY_RECIPE))
            self.user.run("destroy", self.create_cold(), "--force")
            self.move_on()
            self.user.run("destroy", self.create("no network", "--network=none"), "--force")
        self.move_on()
        self.time_floor(self.user)
        lab = self.create("warm")
        if slow_cases:
            self.move_on()
            self.session("resume", "resume", lab, "--env=KEY=made-up")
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
        self.user.session(self.project, EDIT, "--network=allowlist", command=[sys.executable, "-c", MEASURED])
        self.user.wait_for_cache()
        added = kilobytes(*folders) - before
        print(f"Patchlab's peak memory, warm: {peak_mebibytes(self.user):.0f} MiB")
        print(f"Disk for a further lab: {added / 1024:.1f} MiB, {added / checkout:.1%} of the checkout")


def round_trips(setting: Setting, tree: str) -> None:
    with setting.user() as user:
        benchmark = RoundTrips(user, prepare(user, tree))
        print(f"\n{tree}: {len(benchmark.project.git('ls-files').splitlines()):,} files; seconds")
        for number in range(setting.runs):
            benchmark.round(slow_cases=number < setting.slow_runs)
        benchmark.report("copy recipe", "floor")
        benchmark.footprint()


def eight_at_once(setting: Setting) -> None:
    """Each version has its own defaults. Before the first round, one lab has been made."""
    timings = Timings()
    with setting.user() as today, setting.user(earlier=True) as earlier:
        trips = {"today": RoundTrips(today, prepare(today, "medium"))}
        trips[setting.against] = RoundTrips(earlier, prepare(earlier, "medium"))
        for one in trips.values():
            one.create("cold")
        for number, (version, one) in itertools.product(range(setting.slow_runs + 1), trips.items()):
            one.move_on()
            with ThreadPoolExecutor(8) as threads:
                labs = [threads.submit(one.run, "create", one.project, *FLAGS) for _ in range(8)]
                timings.time(version + ", first" * (number == 0), threads.shutdown)
            one.user.wait_for_cache()
            for lab in labs:
                one.user.run("destroy", lab.result(), "--force")
            one.user.wait_for_cache()
    print("\nEight labs at once, on medium; seconds")
    timings.report(setting.against)
