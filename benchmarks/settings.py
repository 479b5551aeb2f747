"""The real settings, with one more route: the yardstick."""

from factoryops.settings import *  # noqa: F403

ROOT_URLCONF = "benchmarks.urls"
FACTORYOPS_REQUESTS_PER_MINUTE = 10**9
