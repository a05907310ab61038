import json
import os
from functools import partial

import pytest
from typer.testing import CliRunner

from scorewright.cli import app
from tests.support.server import clean_environment


@pytest.fixture
def local(monkeypatch, tmp_path):
    """Runs a command in an empty folder, with none of the developer's variables, and checks its exit code."""
    monkeypatch.chdir(tmp_path)
    for name in os.environ.keys() - clean_environment().keys() - {"PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)

    def run(*arguments, code=0, input=None, **variables):
        variables = {"SCOREWRIGHT_DATA_DIR": str(tmp_path / "data")} | variables
        result = CliRunner().invoke(app, list(map(str, arguments)), input, variables, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return json.loads(result.stdout) if "--json" in arguments else result.output

    return run


@pytest.fixture
def cli(local, ws):
    """Likewise, pointed at the test's workspace."""
    return partial(local, LANGSMITH_ENDPOINT=ws.url, LANGSMITH_API_KEY=ws.key)


@pytest.fixture
def write(tmp_path):
    """Writes text, or objects as JSON Lines."""

    def write_file(name, *content):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        lines = (each if isinstance(each, str) else json.dumps(each, default=str) + "\n" for each in content)
        path.write_text("".join(lines), newline="")
        return path

    return write_file
