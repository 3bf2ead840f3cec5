"""Other versions of programs, from conda-forge, for the tests that are marked wide."""

import os
import shutil
from pathlib import Path

import pytest

from .base import run

CACHE = Path(os.environ.get("PROFD_GUEST_CACHE", "/var/cache/profd-tests")) / "conda"


def conda(name, *packages):
    """The bin folder of an environment, which is made on first use."""
    prefix = CACHE / name
    if not (prefix / "conda-meta/history").exists():
        if not shutil.which("micromamba"):
            pytest.skip(f"micromamba is needed to install {' '.join(packages)}")
        run(["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", *packages], timeout=900)
    return prefix / "bin"
