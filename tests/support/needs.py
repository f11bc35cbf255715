"""Programs that some tests need. CI has them all, so there a missing one is a failure."""

import os
import shutil

import pytest


def need(program):
    """The program's path. Without it, skips the test and says why."""
    path = shutil.which(program)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
    return path
