"""Servers and workers as processes that start side by side, and can be stopped and started again at the same ports."""

import json
import subprocess
import sys
from contextlib import suppress

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.support.postgres import free_port
from tests.support.server import clean_environment, wait_until


def samples(text):
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def total(text, name, /, **labels):
    """Of the metric's samples that have these labels."""
    wanted = (each for each in samples(text) if each.name == f"scorewright_{name}")
    return sum(each.value for each in wanted if labels.items() <= each.labels.items())


class Node:
    def __init__(self, command, folder, **variables):
        port, monitor_port = free_port(), free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.monitor = httpx.Client(base_url=f"http://127.0.0.1:{monitor_port}", timeout=30, verify=False)
        self._command = [sys.executable, "-m", "scorewright", command, "--data-dir", folder]
        self._command += ["--monitor", f"127.0.0.1:{monitor_port}"] + ["--port", str(port)] * (command == "serve")
        self._environment = clean_environment(SCOREWRIGHT_LOG_FORMAT="json", **variables)
        self._log = folder / f"{command}-{port}.log"

    def start(self):
        with self._log.open("a") as log:
            self.process = subprocess.Popen(self._command, env=self._environment, stdout=subprocess.DEVNULL, stderr=log)
        return self

    def wait_until_ready(self):
        def is_ready():
            assert self.process.poll() is None, self._log.read_text()
            with suppress(httpx.TransportError):
                return self.monitor.get("/ready").is_success

        wait_until(is_ready, 120)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def log(self):
        return [json.loads(line) for line in self._log.read_text().splitlines()]

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        self.kill()
        self.monitor.close()
