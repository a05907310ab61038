"""Queues and audits for end-to-end tests. The labels come from the tests' own scripts."""

from tests.support.workspace import make_run

SAYS_OK = "def perform_eval(run):\n    return {'key': 'ok', 'score': run['outputs']['says'], 'comment': 'As it says.'}"


def queue(ws, *keys, name="Triage", **fields):
    return ws.post("/annotation-queues", {"name": name, "rubric_items": list(keys)} | fields)


def enqueue(ws, made, *runs):
    return ws.post(f"/annotation-queues/{made['id']}/runs", [run["id"] for run in runs])


def items(ws, made, status="open"):
    path = f"/platform/annotation-queues/{made['id']}/items"
    return ws.http.get(path, params={"status": status, "page_size": 1000}).json()["items"]


def review(ws, item, *, status=None, **body):
    return ws.call(
        "PUT", f"/platform/annotation-queues/{item['queue_id']}/items/{item['id']}/review", body, status=status
    )


def scored_runs(ws, *groups):
    """From (count, what the evaluator says, the truth). Returns each run's truth by its id."""
    runs = [make_run(outputs={"says": says, "truth": truth}) for count, says, truth in groups for _ in range(count)]
    ws.send(*runs)
    ws.settle()
    return {run["id"]: run["outputs"]["truth"] for run in runs}


def audit(ws, rule, **body):
    return ws.post("/platform/audits", {"evaluator_id": rule["evaluator_id"], "session_id": rule["session_id"]} | body)


def label_truthfully(ws, made, truths, count=None, key="ok"):
    for item in items(ws, made)[:count]:
        review(ws, item, labels={key: truths[item["run_id"]]})
