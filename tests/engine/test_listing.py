"""Lists that are made while other commands remove what is in them."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from patchlab.engine.connection import Connection, PodmanError
from patchlab.engine.containers import Containers
from tests.support.user import here


def test_volumes_are_listed_while_others_are_removed():
    volumes, names = here().engine.volumes, [f"patchlab-listed-{number}" for number in range(40)]
    for name in names:
        volumes.create(name, {})
    with ThreadPoolExecutor(1) as pool:
        for start in range(1, len(names), 3):  # Each listing begins as three removals do.
            removal = pool.submit(lambda some: [*map(volumes.remove, some)], names[start : start + 3])
            assert names[0] in volumes.listing()
            removal.result()
    assert list(volumes.listing()) == names[:1]
    volumes.remove(names[0])


def answering(*messages):
    """A connection whose lists fail with these messages in turn, and then succeed."""
    replies = [SimpleNamespace(status_code=500, json=lambda text=text: {"message": text}) for text in messages]
    replies.append(SimpleNamespace(status_code=200, json=lambda: ["found"]))
    return Connection(here(), SimpleNamespace(get=lambda *_, **__: replies.pop(0)), (), "", None)


@pytest.mark.pure
def test_a_list_is_asked_for_again_only_while_its_failures_differ():
    assert answering("no such volume a", "no such volume b").listing("/volumes/json") == ["found"]
    with pytest.raises(PodmanError, match="database is broken"):
        answering("database is broken", "database is broken").listing("/volumes/json")


@pytest.mark.pure
def test_a_container_is_inspected_again_if_its_process_ends_meanwhile():
    ended = SimpleNamespace(status_code=500, json=lambda: {"message": "read /proc/7/cgroup: no such process"})
    replies = [ended, SimpleNamespace(status_code=404, ok=False)]
    connection = Connection(here(), SimpleNamespace(get=lambda *_, **__: replies.pop(0)), (), "", None)
    assert (Containers(connection).state("ending"), replies) == (None, [])
    with pytest.raises(PodmanError, match="database is locked"):
        Containers(answering("database is locked")).state("ending")
