import functools

import pytest

from tests.support.web import open_app


@pytest.fixture
def browse(user, pytestconfig):
    return functools.partial(open_app, user, pytestconfig.getoption("pictures"))
