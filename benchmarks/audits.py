"""Audits and review on a large project: drawing a sample, reading the result, labelling, and checking a draft."""

import time

from benchmarks import workload
from benchmarks.harness import arguments, bench, percentiles, report
from tests.support import reviewing
from tests.support.workspace import make_run


def timed(work, *args, **options):
    started = time.perf_counter()
    return work(*args, **options), time.perf_counter() - started


def main():
    options = arguments(__doc__, runs=100_000)
    with bench(options.postgres) as server:
        runs = [make_run(outputs={"says": at % 10 > 0, "truth": at % 5 > 0}) for at in range(options.runs)]
        server.load([workload.as_multipart(runs[at : at + 100]) for at in range(0, len(runs), 100)])
        rule = server.rule(reviewing.SAYS_OK)
        server.finish(rule, server.backfill(rule))

        audit, seconds = timed(reviewing.audit, server, rule, size=100)
        report(f"First draw, of 100 from {audit['population']:,} runs", f"{seconds:.2f} s")
        path = f"/platform/audits/{audit['id']}"
        report("Another draw", f"{timed(server.post, f'{path}/draws', {'size': 100})[1]:.2f} s")

        truths = {run["id"]: run["outputs"]["truth"] for run in runs}
        waiting = reviewing.items(server, audit)
        labelling = [timed(reviewing.review, server, each, labels={"ok": truths[each["run_id"]]}) for each in waiting]
        report("Saving a label", percentiles([seconds for _, seconds in labelling]))
        report("Reading the result", percentiles([timed(server.get, path)[1] for _ in range(20)]))
        draft = {"evaluator_id": rule["evaluator_id"], "limit": len(waiting)}
        seconds = timed(server.post, "/platform/evaluators/align", draft)[1]
        report(f"Checking code against {len(waiting)} labels", f"{seconds:.2f} s")

        made = reviewing.queue(server, "ok")
        body = {"display_name": "Review", "session_id": rule["session_id"], "add_to_annotation_queue_id": made["id"]}
        sender = server.post("/runs/rules", body)
        seconds = timed(server.finish, sender, server.backfill(sender))[1]
        report("Sending runs to a queue by rule", f"{len(runs) / seconds:,.0f} runs/s")
        page = [timed(server.get, f"/annotation-queues/{made['id']}/runs")[1] for _ in range(20)]
        report("Reading its first 100 runs", percentiles(page))


if __name__ == "__main__":
    main()
