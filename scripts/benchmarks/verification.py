"""What `verify` takes."""

import functools
import re
import sys

from scripts.benchmarks.projects import CERTIFICATES, EDITED, prepare
from scripts.benchmarks.setting import Setting
from scripts.benchmarks.timing import Timings, peak_mebibytes
from tests.support.user import MEASURED

# One in ten of them fails until the edit is made.
MANY_TESTS = f"""
    grep -q edit {EDITED} || fault='<failure>The value is not the one that was expected.<\\/failure>'
    seq -f '<testcase classname="tests.test_module.TestSomething" name="test_a_case[%g]"></testcase>' 50000 |
        sed -e "/0]/s/></>$fault</" -e '1i <testsuite>' -e '$a </testsuite>' > $PATCHLAB_RESULTS/many.xml
"""
MODULES, CASES, SUITE_SECONDS = 20, 10, 20
MODULE = (
    "def total(count):\n    return sum(number % 7 for number in range(count))\n\n\ndef sign(number):\n    return {}\n"
)
TESTS = """import time
import pytest
from {module} import sign, total

@pytest.mark.parametrize("case", range({cases}))
def test_total(case):
    time.sleep({sleep})
    assert total({count} + case) >= 0

def test_sign():
    assert sign(3) == 1
"""
NEW_TEST = "\ndef test_negative():\n    assert sign(-3) == -1\n"
COUNTING = "import timeit, part0; print('took', min(timeit.repeat(lambda: part0.total(10**6), number=1)))"


def long_suite(setting: Setting) -> None:
    """A fix that brings a test, on a suite that computes and on one that waits. The images are built beforehand."""
    with setting.user() as user:
        user.configure(CERTIFICATES)
        code = {f"part{number}.py": MODULE.format(1) for number in range(MODULES)}
        project = user.repository(files=code | {"requirements.txt": "pytest\n", ".gitignore": "__pycache__/\n"})

        def seconds_of(script: str) -> float:
            done = user.session(project, f"TIMEFORMAT='took %R'; {script}")
            user.run("destroy", done.id, "--force")
            return float(re.findall(r"took ([\d.]+)", done.out + done.err)[-1])

        each = SUITE_SECONDS / MODULES / CASES
        count = round(10**6 * each / seconds_of(f'python -c "{COUNTING}"'))
        for kind, work in {"computes": {"count": count, "sleep": 0}, "waits": {"count": 0, "sleep": each}}.items():
            tests = {f"test_{name}": TESTS.format(module=name[:-3], cases=CASES, **work) for name in code}
            project.commit(tests)
            fix = {"part0.py": MODULE.format("-1 if number < 0 else 1")}
            patch = project.patch(fix | {"test_part0.py": tests["test_part0.py"] + NEW_TEST})
            verify = functools.partial(
                user.json, "verify", project, "--patch", patch, command=[sys.executable, "-c", MEASURED]
            )
            timings = Timings()
            for _ in range(setting.slow_runs):
                timings.seconds["suite"].append(seconds_of("time python -m pytest -q"))
                for path in user.state.glob("cache/baseline-*"):
                    path.unlink()
                for case, remembered in (("verify", False), ("verify, remembered", True)):
                    report = timings.time(case, verify)
                    assert any(run["remembered"] for run in report["runs"]) == remembered, report["notes"]
            print(f"\nVerifying a fix and its test, on a suite that {kind}; seconds")
            timings.report("suite")
        print(f"Patchlab's peak memory: {peak_mebibytes(user):.0f} MiB")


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
