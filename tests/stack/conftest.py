import pytest

from tests.support.stack import RunningStack


@pytest.fixture
def unstarted_stack(tmp_path):
    # What a user's shell holds for their own application must make no difference.
    foreign = {
        "DATABASE_URL": f"sqlite:///{tmp_path}/theirs.db",
        "CELERY_BROKER_URL": "memory://",
        "DJANGO_SETTINGS_MODULE": "theirs.settings",
        "PGPORT": "1",
    }
    return RunningStack(tmp_path, **foreign)


@pytest.fixture
def stack(unstarted_stack, prepared_home):
    with unstarted_stack.from_home(prepared_home) as stack:
        yield stack


@pytest.fixture
def new_stack(unstarted_stack):
    """On an empty home."""
    with unstarted_stack as stack:
        yield stack
