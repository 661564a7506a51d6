"""What `verify` takes."""

import functools
import sys

from scripts.benchmarks.projects import EDITED, prepare
from scripts.benchmarks.setting import Setting
from scripts.benchmarks.timing import Timings, peak_mebibytes
from tests.support.user import MEASURED

# One in ten of them fails until the edit is made.
MANY_TESTS = f"""
    grep -q edit {EDITED} || fault='<failure>The value is not the one that was expected.<\\/failure>'
    seq -f '<testcase classname="tests.test_module.TestSomething" name="test_a_case[%g]"></testcase>' 50000 |
        sed -e "/0]/s/></>$fault</" -e '1i <testsuite>' -e '$a </testsuite>' > $PATCHLAB_RESULTS/many.xml
"""


def verification(setting: Setting) -> None:
    """Each check takes no time, so a verification's time is nearly all Patchlab's."""
    with setting.user() as user:
        project = prepare(user, "small")
        timings = Timings()
        patches = {
            "code": project.patch({EDITED: "edit\n"}, "code.patch"),
            "code and test": project.patch({EDITED: "edit\n", "tests/new": ""}, "both.patch"),
        }
        print("\nVerifying a patch, beyond the test runs; seconds")
        for _ in range(setting.runs):
            timings.time_floor(user)
            for case, patch in patches.items():
                command = functools.partial(
                    user.json, "verify", project, "--patch", patch, f"--test=grep -q edit {EDITED}"
                )
                report = timings.time(case, command)
                timings.seconds[case][-1] -= sum(run["seconds"] for run in report["runs"])
            flags = ["--patch", patches["code"], f"--test={MANY_TESTS}"]
            report = timings.time(
                "50,000 tests",
                functools.partial(user.json, "verify", project, *flags, command=[sys.executable, "-c", MEASURED]),
            )
            timings.seconds["50,000 tests"][-1] -= sum(run["seconds"] for run in report["runs"])
            assert len(report["tests"]) == 50_000
        timings.report("floor")
        print(f"Patchlab's peak memory, 50,000 tests: {peak_mebibytes(user):.0f} MiB")
