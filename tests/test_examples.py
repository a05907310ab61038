import re
import subprocess
import sys
from pathlib import Path

from tests.support.server import clean_environment

EXAMPLES = Path(__file__).parent.parent / "examples"


def test_the_demo_prints_real_scores(tmp_path):
    command = [sys.executable, EXAMPLES / "demo", tmp_path]
    result = subprocess.run(
        command, env=clean_environment(COLUMNS="200"), input="", capture_output=True, text=True, timeout=120
    )
    assert result.returncode == 0, result.stderr
    assert re.search(r"order 1042\?.*1\.00.*1\.00.*fine", result.stdout)
    assert re.search(r"order 9999\?.*0\.00.*0\.00.*needs review", result.stdout)
    assert re.search(r"instalments\?.*0\.00.*–.*needs review", result.stdout)
