import pytest

from tests.support.repairs import Repairs
from tests.support.scripted_model import Model


@pytest.fixture
def repairs(user):
    return Repairs(user)


@pytest.fixture
def model():
    models = []

    def start(*replies):
        models.append(Model(*replies))
        return models[-1]

    yield start
    for one in models:
        one.close()
