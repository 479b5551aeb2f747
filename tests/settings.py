"""The real settings, cut off from any installation of the person who runs the tests."""

import os

for name in [name for name in os.environ if name.startswith("FACTORYOPS_")]:
    if not name.endswith("_BIN"):
        del os.environ[name]
os.environ["FACTORYOPS_HOME"] = "/nonexistent/factoryops"

from factoryops.settings import *  # noqa: E402, F403

SECRET_KEY = "only for tests"
FACTORYOPS_BROKER_URL = "memory://"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
WHITENOISE_AUTOREFRESH = True
del DATABASES["owner"]  # noqa: F405
