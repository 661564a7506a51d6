import pytest

from tests.support.crew import Crew


@pytest.fixture
def crew(user):
    crew = Crew(user)
    yield crew
    crew.leave()
