"""Programs that the tests take from conda-forge."""

import fcntl
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest


def conda_program(name, package):
    """Not among pytest's folders, which a server that runs as `nobody` cannot enter."""
    prefix = Path(tempfile.gettempdir(), f"factoryops-tests-{name}-{os.getuid()}")
    conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if conda is None:
        pytest.skip(f"there is no {name}, and no micromamba or conda to install it with")
    with prefix.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "bin" / name).exists():
            source = ["--override-channels", "-c", "conda-forge", package]
            subprocess.run([conda, "create", "-y", "-q", "-p", prefix, *source], check=True)
    return prefix / "bin" / name
