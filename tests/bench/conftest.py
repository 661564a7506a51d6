import pytest

from tests.support import suites


@pytest.fixture
def tasks(user):
    """Three tasks, whose repository is no longer where they were mined from."""

    def mine():
        project = suites.wrong_words(user)
        for word in suites.WORDS:
            suites.mend(project, word)
        assert user.bench("mine", project, "--out=tasks", suites.TEST)["valid"] == 3

    return suites.shared(user, "words", mine)
