import pytest

from tests.support.work import Desk


@pytest.fixture
def desk(world, plain):
    return Desk(world, plain)
