"""A real, very small chat model on loopback. It proves the plumbing; its verdicts mean nothing."""

import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest

MODEL = "smollm2"
CONTEXT_TOKENS = 2048


@contextmanager
def llama_server() -> Iterator[str]:
    """Gives the base URL. Skips the test if the model is not installed, except in CI, where that is a failure."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "scorewright-ci"
    program, weights = cache / "llama/bin/llama-server", cache / "smollm2.gguf"
    if not (program.exists() and weights.exists()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("llama.cpp is not installed. Run .ci/install-llama.")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} --alias {MODEL} --ctx-size {CONTEXT_TOKENS} --parallel 1 --threads 1"
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen([program, "--model", weights, *options.split()], stdout=log, stderr=log)
        try:
            if not _ready(process, f"http://127.0.0.1:{port}/health"):
                log.seek(0)
                pytest.fail(f"llama-server did not start:\n{log.read().decode(errors='replace')[-2000:]}")
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()
            process.wait()


def _ready(process: subprocess.Popen[bytes], url: str) -> bool:
    deadline = time.monotonic() + 60
    with httpx.Client(trust_env=False) as client:
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                if client.get(url).is_success:
                    return True
            time.sleep(0.1)
    return False
