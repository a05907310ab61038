import pytest

on_sqlite = pytest.mark.parametrize("backend", ["sqlite"], indirect=True, scope="session")
"""For what happens in the command, and not in the server's database."""
