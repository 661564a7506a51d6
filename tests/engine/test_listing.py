"""Lists that are made while other commands remove what is in them."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from patchlab.engine.connection import Connection, PodmanError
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
