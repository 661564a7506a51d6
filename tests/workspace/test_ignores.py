import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from patchlab.records.lab import Mount
from patchlab.workspace.host import open_host
from patchlab.workspace.ignores import frozen_rules
from tests.support.user import here

pytestmark = pytest.mark.pure

STEPS = st.lists(st.sampled_from(["src", "a", "b", "*", "**", "*.log", "[ab]"]), min_size=1, max_size=3).map("/".join)
RULES = st.lists(
    st.builds("{}{}{}".format, st.sampled_from(["", "!", "/"]), STEPS, st.sampled_from(["", "/"])), max_size=4
)
FILES = ["x.log", "b", "a/b", "a/x.log", "a/a/b", "src/a"]


def test_moved_rules_ignore_what_git_ignores_on_the_host(user):
    host = user.repository("host", {f"src/{name}": "" for name in FILES}, commit=False)
    sandbox = user.repository("sandbox", {f"my [mount]/{name}": "" for name in FILES}, commit=False)

    def visible(repository, folder):
        listed = repository.git("-C", folder, "ls-files", "--others", "--exclude-standard").split()
        return [name for name in listed if not name.endswith(".gitignore")]

    @settings(derandomize=True, max_examples=150, deadline=None, database=None, suppress_health_check=HealthCheck)
    @given(RULES, RULES)
    def compare(top, inner):
        # A source is taken in even if its own folder is ignored.
        host.write({".gitignore": "\n".join([*top, "!/src/"]), "src/a/.gitignore": "\n".join(inner)})
        rules = frozen_rules(open_host(here(), str(host)), [Mount("src", "my [mount]")], ["src/a/.gitignore"])
        sandbox.write({".git/info/exclude": "\n".join(rules)})
        assert visible(sandbox, "my [mount]") == visible(host, "src")

    compare()
