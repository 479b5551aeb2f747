import pytest

from registry.remotes.git import Git
from tests.merge.examples import Ladder


@pytest.fixture(scope="session")
def ladder(tmp_path_factory):
    return Ladder(Git(tmp_path_factory.mktemp("anywhere")))
