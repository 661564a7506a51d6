"""Times Patchlab beside its yardsticks. documents/performance.md says what each benchmark measures."""

import argparse
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from scripts.benchmarks import bench, first_run, locate, many_labs, round_trips, unattended, verification, web
from scripts.benchmarks.setting import Setting, new_podman

BENCHMARKS: dict[str, Callable[[Setting], None]] = {
    "eight": round_trips.eight_at_once,
    "commands": many_labs.commands,
    "activity": many_labs.activity,
    "first-run": first_run.first_run,
    "library": many_labs.library,
    "verify": verification.verification,
    "verify-suite": verification.long_suite,
    "bench": bench.bench,
    "mine": bench.mine,
    "run": unattended.unattended,
    "locate": locate.locate,
    "web": web.web,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument(
        "names",
        nargs="+",
        help=f"for round trips, a repository, or small, medium or large to generate one; or {', '.join(BENCHMARKS)}",
    )
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--slow-runs", type=int, help="how many times the cases that take long are run")
    parser.add_argument("--against", default="038fcd4", help="the commit to compare with (default: %(default)s)")
    options = parser.parse_args()
    with new_podman() as podman:
        setting = Setting(podman, options.runs, options.slow_runs or options.runs, options.against, None)
        for word in options.names:
            name, _, repository = word.partition("=")
            if name in BENCHMARKS:
                BENCHMARKS[name](replace(setting, repository=Path(repository).resolve() if repository else None))
            else:
                round_trips.round_trips(setting, word)


main()
