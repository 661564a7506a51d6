import pytest

from patchlab.workspace.store import Store


@pytest.fixture
def store(user):
    store = Store(user.folder / "store")
    store.create()
    return store
