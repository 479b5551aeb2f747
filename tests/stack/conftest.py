import pytest

from tests.support.stack import RunningStack


@pytest.fixture
def stack(tmp_path):
    # What a user's shell holds for their own application must make no difference.
    foreign = {
        "DATABASE_URL": f"sqlite:///{tmp_path}/theirs.db",
        "CELERY_BROKER_URL": "memory://",
        "DJANGO_SETTINGS_MODULE": "theirs.settings",
        "PGPORT": "1",
    }
    with RunningStack(tmp_path, **foreign) as stack:
        yield stack
