"""Each command as a process of its own, at a usual size and at ten times it."""

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

import psutil

from benchmarks.harness import EVALUATOR, arguments, bench, report
from tests.support.postgres import postgres_server
from tests.support.server import clean_environment
from tests.support.workspace import make_run, new_id


def timed(folder, variables, *words):
    """Seconds, and the most memory in MB."""
    started = time.perf_counter()
    command = [Path(sys.executable).with_name("scorewright"), *map(str, words)]
    process = psutil.Popen(command, cwd=folder, env=clean_environment(**variables), stdout=subprocess.DEVNULL)
    peak = 0
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.005)
    assert process.returncode == 0, words
    return time.perf_counter() - started, peak / 2**20


def write_files(folder, runs, evaluators):
    with (folder / "runs.jsonl").open("w") as file:
        for number in range(runs):
            stats = {"stars": {"n": 1, "avg": number % 5}}
            run = make_run(outputs={"answer": "Your refund is on its way. " * 40}, feedback_stats=stats)
            print(json.dumps(run), file=file)
    (folder / "evaluators").mkdir()
    for number in range(evaluators):
        (folder / f"evaluators/e{number}.py").write_text(EVALUATOR.replace("KEY", f"key{number}"))
        text = f"name: e{number}\nfile: e{number}.py\nrules:\n  - project: project{number}\n"
        (folder / f"evaluators/e{number}.yaml").write_text(text)
    return run["id"]


def add_experiments(server, rows):
    dataset = server.post("/datasets", {"name": "questions"})["id"]
    examples = [{"id": new_id(), "dataset_id": dataset, "inputs": {"n": n}} for n in range(rows)]
    server.post("/examples/bulk", examples)
    server.post("/runs/rules", {"display_name": "r", "dataset_id": dataset, "evaluator_id": server.evaluator()["id"]})
    for name in ("baseline", "candidate"):
        server.post("/sessions", {"name": name, "reference_dataset_id": dataset, "num_examples": rows})
        server.send(*(make_run(session_name=name, reference_example_id=each["id"]) for each in examples))


def measure(options, scale):
    runs, evaluators, rows = options.runs * scale, options.evaluators * scale, options.rows * scale
    with bench(options.postgres) as server:
        folder = server.folder
        variables = server.variables | {"LANGSMITH_ENDPOINT": server.url, "LANGSMITH_API_KEY": server.key}
        variables["SCOREWRIGHT_DATA_DIR"] = str(folder)
        run_id = write_files(folder, runs, evaluators)

        def run(what, *words):
            seconds, megabytes = timed(folder, variables, *words)
            report(what, f"{seconds:.2f} s, {megabytes:.0f} MB")

        run(f"import {runs:,} runs with a score each", "import", "runs.jsonl", "--project", "shop")
        run(f"test code on a file of {runs:,} runs", "test", "evaluators/e0.py", "--runs", "runs.jsonl")
        run(
            f"test code on the server's {10 * scale} newest",
            "test",
            "evaluators/e0.py",
            "--project",
            "shop",
            "-n",
            10 * scale,
        )
        run(f"apply {evaluators} new evaluators", "apply")
        run(f"apply {evaluators} unchanged evaluators", "apply", "--check")
        run(f"export {evaluators} evaluators", "export", "exported")
        run(f"list {evaluators} evaluators", "evaluators", "list")
        run("show", "evaluators", "show", "e0")
        run("attach", "evaluators", "attach", "e0", "--project", "shop")
        run(f"backfill {runs:,} runs", "evaluators", "backfill", "e0", "--project", "shop")
        run(f"logs, {100 * scale:,} of {runs:,} jobs", "logs", "e0", "-n", 100 * scale)
        run("explain", "explain", run_id)
        run("spend", "spend")
        add_experiments(server, rows)
        run(f"gate {rows:,} rows against a baseline, from their arrival", "gate", "candidate", "--baseline", "baseline")
        run("doctor", "doctor")
        if not options.postgres:
            run(f"backup of {runs:,} runs", "backup", "all.tar")
            run(
                f"restore {(folder / 'all.tar').stat().st_size / 2**20:.0f} MB",
                "restore",
                "all.tar",
                "--data-dir",
                "copy",
            )
            with postgres_server(durable=True) as postgres:
                run(
                    f"move {runs:,} runs to PostgreSQL",
                    "move-to-postgres",
                    postgres.new_database(),
                    "--data-dir",
                    "copy",
                )
        run(f"detach, with {runs:,} jobs", "evaluators", "detach", "e0", "--project", "shop", "--yes")
        run("delete", "evaluators", "delete", "e0", "--detach", "--yes")


def main():
    options = arguments(__doc__, runs=5000, evaluators=20, rows=500)
    report("--help, median of 11", f"{statistics.median(timed('.', {}, '--help')[0] for _ in range(11)):.3f} s")
    for scale in (1, 10):
        print()
        measure(options, scale)


if __name__ == "__main__":
    main()
