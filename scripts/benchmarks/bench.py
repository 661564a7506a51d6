"""What `bench mine` and `bench run` take."""

import functools
import json
import sys
import time
from pathlib import Path

from scripts.benchmarks.projects import CERTIFICATES
from scripts.benchmarks.setting import Setting, new_podman
from scripts.benchmarks.timing import Timings, peak_mebibytes
from tests.support import suites
from tests.support.user import MEASURED, Repository

COMMITS = 25


def mine(setting: Setting) -> None:
    """Each version mines twice on a Podman of its own: first with no image, and again with all of them."""
    assert setting.repository, "Name the repository, as in mine=PATH."
    timings, tasks = Timings(), []
    for who in (setting.against, "today"):
        with new_podman() as podman, setting.user(earlier=who != "today", podman=podman) as user:
            user.configure(CERTIFICATES)
            Repository(user, user.folder).git("clone", "--quiet", setting.repository, "project")
            for case in ("first", "again"):
                arguments = ["bench", "mine", "project", f"--out={case}", f"--max-commits={COMMITS}"]
                measured = functools.partial(user.start, *arguments, command=[sys.executable, "-c", MEASURED])
                _, errors = timings.time(f"{who}, {case}", lambda start=measured: start().communicate())
                found = [json.loads(path.read_text()) for path in sorted(user.folder.glob(f"{case}/tasks/*/task.json"))]
                assert found, errors
                tasks.append([(one["id"], one["fail_to_pass"], one["pass_to_pass"], one["flaky"]) for one in found])
            peak = peak_mebibytes(user)
    assert all(one == tasks[0] for one in tasks), "The tasks differ."
    print(f"\nMining {len(tasks[0])} tasks from {COMMITS} commits; seconds")
    timings.report(f"{setting.against}, first", f"{setting.against}, again")
    print(f"Patchlab's peak memory: {peak:.0f} MiB")


def bench(setting: Setting) -> None:
    """One task at a time, so that none waits for a core. The time is the whole command's, with its report."""
    with setting.user() as user:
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
