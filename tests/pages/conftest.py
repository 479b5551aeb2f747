import pytest

from tests.support.owners import Registry


@pytest.fixture
def registry(world, plain):
    return Registry(world, plain)
