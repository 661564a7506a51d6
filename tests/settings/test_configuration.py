import re

import pytest

from patchlab.engine.capacity import default_limits, tighten
from patchlab.errors import PatchlabError
from patchlab.records.lab import Limits
from patchlab.settings.configuration import load_configuration
from tests.support.engine import PROJECT
from tests.support.user import here

pytestmark = pytest.mark.pure

CLEAN = "default_tool: shell\nresource_limits:\n  memory: 4g\n  cpus: 1.5\n  pids: null\n"
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize("text", [CLEAN, "\ufeff" + CLEAN, CLEAN.replace("\n", "\r\n"), CLEAN.replace("4g", "4 GiB")])
def test_a_file_as_people_save_it_gives_the_clean_result(user, text):
    user.configure(text)
    assert load_configuration(here()).resource_limits.limits() == Limits(memory=4 * 2**30, cpus=1.5)


@pytest.mark.parametrize("text", ["", "# nothing\n", "resource_limits:\n"])
def test_an_empty_file_is_no_settings(user, text):
    user.configure(text)
    assert load_configuration(here()).resource_limits.limits() == Limits()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("resource_limits:\n  memory: lots\n", "configuration.yaml:2: `resource_limits.memory`: 'lots' is not a size"),
        ("resource_limits:\n  cpus: -1\n", "not a number of cores"),
        ("resource_limits: {blkio_weight: 5}", "from 10 to 1000"),
        ("resource_limit: {}", "nearest known one is `resource_limits`"),
        ("defaults: {network: closed}", "'closed' is not one of "),
        ("a: [\n", "invalid YAML"),
        ("default_tool: a\ndefault_tool: b\n", "duplicate key"),
        ("branch_prefix: 'a b'", "branch_prefix"),
        (BOMB, "aliases expand"),
        ("#" * (2**20 + 1), "over 1 MiB"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_file_names_its_fault(user, text, expected):
    user.configure(text)
    with pytest.raises(PatchlabError, match=re.escape(expected)):
        load_configuration(here())


def test_the_manuals_example_loads(user):
    user.configure(re.search(r"```yaml\n(.*?)```", (PROJECT / "documents/configuration.md").read_text(), re.DOTALL)[1])
    assert load_configuration(here()).default_tool


def test_default_limits_follow_the_hosts_capacity():
    assert default_limits(int(15.5 * 2**30), 8) == Limits(int(11.5 * 2**30), 7, 1024)
    assert default_limits(2**30, 1) == Limits(2**30, 1, 1024)


def test_repositories_only_tighten():
    wishes = [Limits(memory=0, cpus=8, pids=500, blkio_weight=10), Limits(pids=300)]
    assert tighten(Limits(100, 2, 0), wishes) == Limits(100, 2, 300)
