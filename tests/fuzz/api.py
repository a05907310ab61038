"""Schemathesis against a real server, with its engine running. Further arguments are those of `schemathesis run`.

    unshare --net python -m tests.fuzz.api [--postgres] --max-examples 100

Fuzzed connections and webhooks do get called, so it runs only in a network namespace that leads nowhere.
"""

import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from tests.fuzz.walk import known_for, populate
from tests.support.cluster import Node
from tests.support.postgres import postgres_server
from tests.support.workspace import Api

# A 501 names a part of LangSmith that is absent, and a 503 a model that cannot be reached.
CHECKS = """[checks]
enabled = false
not_a_server_error = {enabled = true, expected-statuses = ["2xx", "3xx", "4xx", 501, 503]}
"""
IDS = ("project_id", "dataset_id", "example_id", "evaluator_id", "rule_id", "run_id", "trace_id", "feedback_id")


def main(*options):
    if [name for _, name in socket.if_nameindex()] != ["lo"] or Path("/proc/net/tcp").read_text().count("\n") > 1:
        sys.exit("Run this in a network namespace of its own: unshare --net python -m tests.fuzz.api")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        variables = {"SCOREWRIGHT_API_KEY": "key", "SCOREWRIGHT_SECRET_KEY": "for fuzzing"}
        if "--postgres" in options:
            variables["SCOREWRIGHT_DATABASE_URL"] = stack.enter_context(postgres_server()).new_database()
        node = stack.enter_context(Node("serve", folder, **variables))
        node.wait_until_ready()
        known = populate(Api(node.url, "key"))
        real_ids = "".join(f'"path.{name}" = "{known_for(known, name)[0]}"\n' for name in IDS)
        (folder / "schemathesis.toml").write_text(f"{CHECKS}[parameters]\n{real_ids}")

        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{node.url}/openapi.json", "-H", "x-api-key: key"]
        command += [option for option in options if option != "--postgres"]
        # What the ids name must last until every other route has used it.
        codes = [
            subprocess.call([*command, f"--{which}-method", "DELETE"], cwd=folder) for which in ("exclude", "include")
        ]
        failures = {line["exception"] for line in node.log() if "exception" in line}
    print(*failures, sep="\n\n")
    sys.exit(max(*codes, bool(failures)))


if __name__ == "__main__":
    main(*sys.argv[1:])
