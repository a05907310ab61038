import os

import pytest


def missing(what):
    """Skip a test whose tool is not installed. CI installs them all, so there it is a failure."""
    if os.environ.get("CI"):
        pytest.fail(f"{what} is not installed")
    pytest.skip(f"{what} is not installed")
