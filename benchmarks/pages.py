"""Each page's server time, with one large project and 500 attached evaluators.

A time is that of a whole request over loopback, so it includes compression and a little of the client.
"""

import random
import time
from datetime import UTC, datetime, timedelta

from benchmarks import workload
from benchmarks.harness import EVALUATOR, arguments, bench, percentiles, report
from benchmarks.judges import child, judging
from scorewright import clock
from scorewright.rules.tables import backfills
from scorewright.spend.tables import days
from scorewright.traces.tables import feedback, runs
from tests.support.judging import judge, limit
from tests.support.server import wait_until
from tests.support.workspace import make_run, new_id

ROOTS = "eq(is_root, true)"
FAILS_AT_TIMES = "def perform_eval(run):\n    return {'refunds': 1 / run['outputs']['answer'].count('refund')}"
WEEK_HOURS = 7 * 24
TURNS = 4


def trace(project, hours_ago, thread_id, **root_fields):
    """The usual one, moved into the past, root first."""
    started = (datetime.now(UTC) - timedelta(hours=hours_ago)).isoformat()
    *children, root = (
        {name: run[name] for name in ("name", "run_type", "session_name", "inputs", "outputs", "extra")}
        for run in workload.trace(project)
    )
    root["extra"]["metadata"]["thread_id"] = thread_id
    root = make_run(**root, **root_fields, start_time=started)
    return [root, *(make_run(root, **fields, start_time=started) for fields in children)]


def send_large_project(server, run_count):
    """Spread over a week, in threads of a few turns."""
    traces = run_count // len(workload.SHAPE)

    def request(first):
        numbers = range(first, min(first + 20, traces))
        batch = (trace("large", WEEK_HOURS * (1 - n / traces), f"thread-{n // TURNS}") for n in numbers)
        return workload.as_multipart([run for each in batch for run in each])

    for first in range(0, traces, 2000):
        server.load([request(n) for n in range(first, min(first + 2000, traces), 20)])


def attach_evaluators(server, count):
    """Three score the large project. The rest, a fifth of them judges, score small ones with a run in every hour."""
    large = [
        server.rule(EVALUATOR.replace("KEY", "length"), "large", filter=ROOTS),
        server.rule(FAILS_AT_TIMES, "large", filter=ROOTS, sampling_rate=0.1),
        server.rule(judge(server), "large", filter=ROOTS, sampling_rate=0.01, spend_limit=limit(100)),
    ]
    for rule in large:
        server.backfill(rule)
    for n in range(count - len(large)):
        project = f"small-{n // 10}"
        if n % 10 == 0:
            server.send(*(trace(project, hour, f"thread-{hour}")[0] for hour in range(WEEK_HOURS)))
        if n % 5:
            evaluator, settings = server.evaluator(EVALUATOR.replace("KEY", f"check_{n % 10}"), f"Check {n}"), {}
        else:
            evaluator = judge(server, f"Judge {n}", feedback=[{"key": f"verdict_{n % 10}"}])
            settings = {"sampling_rate": 0.1, "spend_limit": limit(5)}
        server.backfill(server.rule(evaluator, project, **settings))
    return large


def add_experiments(server, examples=1000):
    """A dataset, and two scored experiments on it."""
    dataset_id = server.post("/datasets", {"name": "questions"})["id"]
    rows = [{"id": new_id(), "dataset_id": dataset_id, "inputs": {"question": f"Order {n}?"}} for n in range(examples)]
    server.post("/examples/bulk", rows)
    inline = [{"code": EVALUATOR.replace("KEY", "length")}]
    server.post("/runs/rules", {"display_name": "Length", "dataset_id": dataset_id, "code_evaluators": inline})
    experiment_ids = []
    for name in ("before", "after"):
        experiment_ids.append(server.post("/sessions", {"name": name, "reference_dataset_id": dataset_id})["id"])
        server.send(*(trace(name, 0, None, reference_example_id=row["id"])[0] for row in rows))
    return dataset_id, experiment_ids


def repeat_spend(conn):
    """As if every rule had done today's work on each day of the last fortnight."""
    rows = {row["rule_id"]: row for row in conn.execute(days.select().order_by(days.c.day.desc())).mappings()}
    earlier = [{**row, "day": row["day"] - back * clock.DAY} for row in rows.values() for back in range(1, 14)]
    conn.execute(days.insert(), earlier)


def addresses(server, rules, dataset_id, experiment_ids):
    code, failing, judged = (f"/evaluators/{rule['evaluator_id']}" for rule in rules)
    project_id = server.project("large")
    project, dataset = f"/projects/{project_id}", f"/datasets/{dataset_id}"
    run_id = server.query("large", is_root=True, limit=1)[0]["id"]
    settings = ("connections", "secrets", "prices", "spend", "retention", "keys")
    return {
        "Evaluators": "/evaluators",
        "Evaluators, searched": "/evaluators?q=judge",
        "Evaluators, sorted by spend": "/evaluators?sort=-spend",
        "Spend by evaluator": "/evaluators/spend",
        "Spend by project or dataset": "/evaluators/spend?by=resource",
        "Evaluator, Overview": judged,
        "Evaluator, Traces": f"{code}?tab=traces",
        "Evaluator, Logs": f"{code}?tab=logs",
        "Evaluator, Logs of failed jobs": f"{failing}?tab=logs&status=failed",
        "Evaluator, Logs with no match": f"{code}?tab=logs&status=held",
        "Evaluator, Projects & Datasets": f"{judged}?tab=attachments",
        "+ Evaluator": f"/evaluators/new?project={project_id}",
        "+ Evaluator, existing ones": f"/evaluators/new?project={project_id}&tab=existing",
        "Configure Evaluator, new": f"/evaluators/configure?type=llm&project={project_id}",
        "Configure Evaluator, attached": f"/evaluators/configure?rule={rules[2]['id']}",
        "Configure Composite": f"/composites/configure?project={project_id}",
        "Projects": "/projects",
        "Project, Traces": project,
        "Project, Traces filtered by score": f"{project}?filter=and(eq(feedback_key,'length'),gt(feedback_score,150))",
        "Project, Threads": f"{project}?tab=threads",
        "Project, Evaluators": f"{project}?tab=evaluators",
        "Project, Settings": f"{project}?tab=settings",
        "Trace": f"{project}/runs/{run_id}",
        "Trace, why it was or was not scored": f"{project}/runs/{run_id}?tab=scoring",
        "Thread": f"{project}/threads/thread-1",
        "Datasets": "/datasets",
        "Dataset, Examples": f"{dataset}?tab=examples",
        "Dataset, Experiments": f"{dataset}?tab=experiments",
        "Dataset, Evaluators": f"{dataset}?tab=evaluators",
        "Experiments side by side": f"{dataset}/compare?selectedSessions={','.join(experiment_ids)}",
    } | {f"Settings, {name}": f"/settings/{name}" for name in settings}


def measure(server, pages, repeats):
    """Pages take turns, so that a slow moment does not fall on just one. The first round warms up."""
    times = {label: [] for label in pages}
    with server.browser() as browser:
        for _ in range(repeats + 1):
            for label in random.sample(list(pages), len(pages)):
                started = time.perf_counter()
                response = browser.get(pages[label])
                times[label].append(time.perf_counter() - started)
                assert response.status_code == 200, (label, response.status_code)
    for label, seconds in times.items():
        report(label, percentiles(seconds[1:]))


def main():
    options = arguments(__doc__, runs=1_000_000, evaluators=500, repeats=40)
    with child("tests.support.provider") as url, bench(options.postgres, **judging(url, 32)) as server:
        send_large_project(server, options.runs)
        dataset_id, experiment_ids = add_experiments(server)
        rules = attach_evaluators(server, options.evaluators - 1)
        wait_until(lambda: time.sleep(1) or not server.count(backfills, backfills.c.ended_at.is_(None)), 3600)
        server.db.commit(repeat_spend)
        report("Stored", f"{server.count(runs):,} runs, {server.count(feedback):,} scores")
        measure(server, addresses(server, rules, dataset_id, experiment_ids), options.repeats)


if __name__ == "__main__":
    main()
