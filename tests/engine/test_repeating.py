"""Requests about something that ends or is removed just then."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Timer
from types import SimpleNamespace

import pytest

from patchlab.engine.connection import Connection, PodmanError
from patchlab.engine.container_request import ContainerRequest
from patchlab.engine.containers import Containers
from patchlab.engine.images import Images
from patchlab.engine.volumes import Volumes
from tests.support.engine import BASE_IMAGE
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


@pytest.mark.parametrize("action", [Containers.remove, Containers.kill])
def test_a_container_that_ends_during_the_request_is_removed_or_killed(action):
    containers = here().engine.containers

    def end(process):
        with suppress(ProcessLookupError):
            signal.pidfd_send_signal(process, signal.SIGKILL)
        os.close(process)

    for milliseconds in (1, 2, 3, 5, 8, 13):
        name = f"patchlab-ending-{action.__name__}"
        with containers.temporary(ContainerRequest(name, "", BASE_IMAGE, ["sleep", "600"], None)):
            containers.start(name)
            Timer(milliseconds / 1000, end, [os.pidfd_open(containers.state(name).pid)]).start()
            action(containers, name)
            state = containers.state(name)
            assert state is None if action is Containers.remove else not state.running


def answering(*messages):
    """A connection whose requests fail with these messages in turn, and then find nothing."""
    replies = [SimpleNamespace(status_code=500, json=lambda text=text: {"message": text}) for text in messages]
    replies.append(SimpleNamespace(status_code=204, ok=False, json=list))
    api = SimpleNamespace(**dict.fromkeys(["get", "post", "delete"], lambda *_, **__: replies.pop(0)))
    return Connection(here(), api, (), "", None), replies


@pytest.mark.pure
@pytest.mark.parametrize(
    "ask",
    [
        lambda podman: podman.listing("/volumes/json"),
        lambda podman: Containers(podman).state("ending"),
        lambda podman: Containers(podman).remove("ending"),
        lambda podman: Volumes(podman).remove("ending"),
        lambda podman: Images(podman).find("ending"),
    ],
)
def test_a_request_is_repeated_unless_one_failure_stays(ask):
    podman, unread = answering(*(f"no such volume {number // 2}" for number in range(10)))
    ask(podman)
    assert not unread
    with pytest.raises(PodmanError, match="database is broken"):
        ask(answering(*["database is broken"] * 10)[0])
