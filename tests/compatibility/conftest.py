import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
RELEASE = "e68bb9257736dc702a230c193e211d796d1d5c0c"


@pytest.fixture(scope="session")
def released_source(tmp_path_factory):
    """The released code, out of this repository's history."""
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"this copy lacks the released commit {RELEASE[:7]}: use a full clone")
    folder = tmp_path_factory.mktemp("released")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    return folder
