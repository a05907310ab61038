"""Scoring an experiment as it arrives, many idle threads, and one long thread."""

import time

from benchmarks import workload
from benchmarks.harness import arguments, bench, report
from scorewright.traces.tables import feedback
from tests.support.workspace import make_run, new_id, with_metadata

MATCHES = "def perform_eval(run, example):\n    return {'matches': run['outputs'] == example['outputs']}"
LENGTH = "def evaluate(ctx):\n    return {'length': len(ctx.all_messages)}"
TEXT = workload.TEXT * 2


def in_requests(runs, size=100):
    return [workload.as_multipart(runs[start : start + size]) for start in range(0, len(runs), size)]


def seconds_until(server, key, count):
    started = time.perf_counter()
    while server.count(feedback, feedback.c.key == key) < count:
        time.sleep(0.02)
    return time.perf_counter() - started


def experiment(server, rows):
    dataset_id = server.post("/datasets", {"name": "rows"})["id"]
    examples = [
        {"id": new_id(), "dataset_id": dataset_id, "inputs": {"q": TEXT}, "outputs": {"a": TEXT}} for _ in range(rows)
    ]
    for start in range(0, rows, 1000):
        server.post("/examples/bulk", examples[start : start + 1000])
    server.post(
        "/runs/rules", {"display_name": "matches", "dataset_id": dataset_id, "code_evaluators": [{"code": MATCHES}]}
    )
    server.post("/sessions", {"name": "experiment", "reference_dataset_id": dataset_id})
    runs = [
        make_run(
            session_name="experiment", reference_example_id=each["id"], inputs=each["inputs"], outputs=each["outputs"]
        )
        for each in examples
    ]
    server.load(in_requests(runs))
    report(f"A {rows:,}-row experiment scored, after its last run", f"{seconds_until(server, 'matches', rows):.1f} s")


def turn(project, thread_id, number):
    return make_run(
        session_name=project,
        extra=with_metadata(thread_id=thread_id),
        inputs={"messages": [{"role": "user", "content": f"{number} {TEXT}"}]},
        outputs={"messages": [{"role": "assistant", "content": f"{TEXT} {number}"}]},
    )


def threads(server, count, turns):
    """The clock starts when the threads go idle."""
    project = key = f"{count} by {turns}"
    rule = server.rule(LENGTH.replace("'length'", repr(key)), project, group_by="thread_id")
    server.load(
        in_requests([turn(project, f"t{thread}", number) for number in range(turns) for thread in range(count)])
    )
    server.patch(f"/sessions/{rule['session_id']}", {"thread_idle_seconds": 0})
    report(f"{count:,} idle threads of {turns:,} turns scored", f"{seconds_until(server, key, count):.1f} s")


def main():
    options = arguments(__doc__, size=10_000)
    with bench(options.postgres) as server:
        experiment(server, options.size)
        threads(server, options.size, 3)
        for turns in (options.size // 10, options.size):
            threads(server, 1, turns)


if __name__ == "__main__":
    main()
