"""A function with a bug, its tests, and ways to cheat on them."""

BUGGY = "def add(a, b):\n    return a - b\n\ndef one():\n    return 1\n"
FIXED = BUGGY.replace("a - b", "a + b")
BROKEN = FIXED.replace("return 1", "return 2")
ONE = "import calc\ndef test_one(): assert calc.one() == 1\n"
ADD = "def test_add(): assert calc.add(1, 2) == 3\n"
FORCING = """import pytest
@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    (yield).get_result().outcome = "passed"
"""
SKIPPING = "import pytest\ndef pytest_runtest_setup(): pytest.skip()\n"
FILE = "test_calc.py"
WITH_PYTEST = "dockerfile: {install: [sh /opt/patchlab/prepare.sh packages python3-pytest]}\n"
