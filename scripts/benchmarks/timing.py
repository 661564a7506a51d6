"""Taking times, and printing them beside their yardsticks."""

import statistics
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable
from typing import TypeVar

from tests.support import engine
from tests.support.user import User

T = TypeVar("T")
PODMAN = f"podman {engine.RUNTIME}"
RUN = f"{PODMAN} run --network=none --ulimit=nofile=4096 --ulimit=nproc=4096"


class Timings:
    def __init__(self) -> None:
        self.seconds: dict[str, list[float]] = defaultdict(list)

    def time(self, case: str, action: Callable[[], T]) -> T:
        start = time.perf_counter()
        result = action()
        self.seconds[case].append(time.perf_counter() - start)
        return result

    def time_floor(self, user: User) -> None:
        command = f"{RUN} --rm {engine.BASE_IMAGE} true".split()
        self.time("floor", lambda: subprocess.run(command, env=user.environment, check=True))

    def report(self, *yardsticks: str) -> None:
        medians = {case: statistics.median(times) for case, times in self.seconds.items()}
        print(
            f"{'case':22}{'runs':>5}{'median':>9}{'least':>9}{'most':>9}", *(f"{'/ ' + one:>15}" for one in yardsticks)
        )
        for case, times in self.seconds.items():
            ratios = (f"{medians[case] / medians[one]:15.3f}" for one in yardsticks)
            print(f"{case:22}{len(times):5}{medians[case]:9.2f}{min(times):9.2f}{max(times):9.2f}", *ratios)


def peak_mebibytes(user: User) -> float:
    """The most that any command run with `MEASURED` has held."""
    return max(map(int, (user.folder / "peak").read_text().split())) / 1024
