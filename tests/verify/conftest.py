import pytest

from patchlab.workspace.store import Store
from tests.support.user import here


@pytest.fixture
def store(user):
    store = Store(here(), user.folder / "store")
    store.create()
    return store
