"""What some tests need of the machine."""

import os

import pytest


def require(present, lack):
    """Skips the test, except in CI, which installs everything and must not pass by skipping."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(lack)
