"""The migrations of large packages are healthy, however odd."""

import subprocess
import sys

import pytest

from tests.support.projects import Project


@pytest.mark.long
@pytest.mark.parametrize(
    ("package", "namespaces"),
    [
        ("wagtail==8.1.1", 22),
        ("django-oscar==4.2.1", 14),
        ("pretix==2026.8.0", 14),
        ("apache-airflow-core==3.4.1", 1),
        ("apache-superset==6.1.0", 1),
    ],
)
def test_a_large_package_raises_no_false_alarm(tmp_path, package, namespaces):
    project = Project(tmp_path)
    project.commit()
    install = [sys.executable, "-m", "pip", "install", "--no-deps", "--only-binary=:all:"]
    subprocess.run([*install, "--no-compile", "--target=.", package], cwd=project.path, check=True)

    status, checked = project.cli_json("check", "--static", "--strict")

    assert (status, checked["findings"], len(checked["namespaces"])) == (0, [], namespaces)
