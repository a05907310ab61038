import pytest

from tests.support import postgres, tools


@pytest.fixture
def own_postgres():
    """One that the test may stop."""
    if not postgres.find_binaries():
        tools.missing("PostgreSQL")
    with postgres.postgres_server() as server:
        yield server
