from datetime import timedelta

import pytest

from scorewright import clock


@pytest.fixture
def advance(monkeypatch):
    """Moves the clock on, for every server in this process."""

    def move_on(**span):
        before, microseconds = clock.now, timedelta(**span) // timedelta(microseconds=1)
        monkeypatch.setattr(clock, "now", lambda: before() + microseconds)

    return move_on
