"""Features through the SDK, HTTP and pages, at a usual size and at ten times it. A ratio above ten is a fault."""

import contextlib
import io
import os
import random
import time
import warnings

import langsmith

from benchmarks import workload
from benchmarks.harness import arguments, bench
from scorewright.traces.tables import feedback
from tests.support.server import sdk_variables
from tests.support.workspace import ALWAYS_ONE, make_run, with_metadata

WORDS = [*workload.TEXT.split(), "退款", "très", "🙂", '"quoted"', "line\n", "{", "a/b"]
COUNTS_CHILDREN = "def perform_eval(run):\n    return {'ok': len(run['child_runs'])}"
COUNTS_MESSAGES = "def evaluate(ctx):\n    return {'ok': len(ctx.all_messages)}"


def text(words):
    return " ".join(random.choices(WORDS, k=words))


class User:
    """One project, and the three ways to reach it."""

    def __init__(self, server, browser, name):
        self.server, self.browser, self.name = server, browser, name
        self.sdk = langsmith.Client(api_url=server.url, api_key=server.key)
        self.id = server.project(name)

    def run(self, parent=None, **fields):
        return make_run(parent, session_name=self.name, **fields)

    def send(self, runs):
        self.server.load([workload.as_multipart(runs[n : n + 100]) for n in range(0, len(runs), 100)], connections=1)

    def open(self, path):
        assert self.browser.get(path).status_code == 200, path

    def wait_for_scores(self, count):
        while self.server.count(feedback, feedback.c.project_id == self.id) < count:
            time.sleep(0.02)


def payload(user, kilobytes):
    user.server.rule(ALWAYS_ONE, user.name)
    documents = [{"text": text(150), "metadata": {"page": n}} for n in range(kilobytes)]
    run = user.run(outputs={"documents": documents})
    yield "send and score", lambda: (user.send([run]), user.wait_for_scores(1))
    yield "read_run", lambda: user.sdk.read_run(run["id"])
    yield "filter on an output key", lambda: user.server.query(user.name, filter='eq(output_key, "documents.text")')
    yield "project page", lambda: user.open(f"/projects/{user.id}")
    yield "trace page", lambda: user.open(f"/projects/{user.id}/runs/{run['id']}")


def spans(user, count):
    user.server.rule(COUNTS_CHILDREN, user.name, filter="eq(is_root, true)")
    runs = [user.run()]
    for _ in range(count - 1):
        runs.append(user.run(random.choice(runs), run_type="llm", extra=with_metadata(usage_metadata=workload.USAGE)))
    yield "send, children first, and score", lambda: (user.send(runs[::-1]), user.wait_for_scores(1))
    yield "read_run with children", lambda: user.sdk.read_run(runs[0]["id"], load_child_runs=True)
    yield "tree filter", lambda: user.server.query(user.name, tree_filter='eq(name, "none")')
    yield "trace page", lambda: user.open(f"/projects/{user.id}/runs/{runs[0]['id']}")
    leaves_first = [workload.as_otlp(runs[::-1][n : n + 100]) for n in range(0, count, 100)]
    yield "send by OTLP, children first", lambda: user.server.load(leaves_first, connections=1)


def turns(user, count):
    user.server.rule(COUNTS_MESSAGES, user.name, group_by="thread_id")
    runs = [
        user.run(
            extra=with_metadata(thread_id="t"),
            inputs={"messages": [{"role": "user", "content": text(30)}]},
            outputs={"messages": [{"role": "assistant", "content": text(100)}]},
        )
        for _ in range(count)
    ]
    yield "send", lambda: user.send(runs)
    user.server.patch(f"/sessions/{user.id}", {"thread_idle_seconds": 0})
    yield "score", lambda: user.wait_for_scores(1)
    yield "read_thread", lambda: list(user.sdk.read_thread(thread_id="t", project_id=user.id))
    yield "threads page", lambda: user.open(f"/projects/{user.id}?tab=threads")
    yield "thread page", lambda: user.open(f"/projects/{user.id}/threads/t")


def examples(user, count):
    dataset = user.sdk.create_dataset(user.name)
    rows = [{"inputs": {"q": text(30)}, "outputs": {"a": text(60)}} for _ in range(count)]
    inline = [{"code": ALWAYS_ONE}]
    user.server.post("/runs/rules", {"display_name": "ok", "dataset_id": str(dataset.id), "code_evaluators": inline})
    yield "create_examples", lambda: user.sdk.create_examples(dataset_id=dataset.id, examples=rows)
    yield "list_examples", lambda: list(user.sdk.list_examples(dataset_id=dataset.id))

    def evaluate():
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            user.sdk.evaluate(lambda inputs: {"a": inputs["q"]}, data=user.name)
        user.sdk.flush()

    yield "evaluate, twice", lambda: (evaluate(), evaluate())
    both = ",".join(str(each.id) for each in user.sdk.list_projects(reference_dataset_id=dataset.id))
    yield "examples page", lambda: user.open(f"/datasets/{dataset.id}?tab=examples")
    yield "experiments page", lambda: user.open(f"/datasets/{dataset.id}?tab=experiments")
    yield "comparison page", lambda: user.open(f"/datasets/{dataset.id}/compare?selectedSessions={both}")


def rules(user, count):
    codes = [ALWAYS_ONE.replace("ok", f"ok_{n}") for n in range(count)]
    yield "attach", lambda: [user.server.rule(code, user.name) for code in codes]
    runs = [user.run() for _ in range(200)]
    yield "score 100 runs, cold", lambda: (user.send(runs[:100]), user.wait_for_scores(100 * count))
    yield "score 100 more", lambda: (user.send(runs[100:]), user.wait_for_scores(200 * count))
    yield "list rules", lambda: user.server.get("/runs/rules", session_id=user.id)
    yield "project page", lambda: user.open(f"/projects/{user.id}")
    yield "its Evaluators tab", lambda: user.open(f"/projects/{user.id}?tab=evaluators")
    yield "why a run was scored", lambda: user.open(f"/projects/{user.id}/runs/{runs[0]['id']}?tab=scoring")


def runs(user, count):
    rule = user.server.rule(ALWAYS_ONE, user.name)
    sent = [user.run(extra=with_metadata(thread_id=f"t{n // 3}"), outputs={"a": text(100)}) for n in range(count)]
    yield "send and score", lambda: (user.send(sent), user.wait_for_scores(count))
    yield "list_runs", lambda: list(user.sdk.list_runs(project_id=user.id))
    yield "list_feedback", lambda: list(user.sdk.list_feedback(session=[user.id]))
    yield "list_threads, 20", lambda: list(user.sdk.list_threads(project_id=user.id, limit=20))
    yield "get_run_stats", lambda: user.sdk.get_run_stats(project_ids=[user.id])
    yield "estimate a backfill", lambda: user.server.post(f"/runs/rules/{rule['id']}/backfills/estimate", {})
    yield "re-run", lambda: user.server.finish(rule, user.server.backfill(rule, mode="all"))
    yield "delete_project", lambda: user.sdk.delete_project(project_id=user.id)


USUAL_SIZES = {payload: 500, spans: 500, turns: 100, examples: 300, rules: 10, runs: 3000}


def timed(steps):
    times = {}
    for label, step in steps:
        started = time.perf_counter()
        step()
        times[label] = (time.perf_counter() - started) * 1000
    return times


def main():
    options = arguments(__doc__, only="")
    warnings.simplefilter("ignore")
    with bench(options.postgres, SCOREWRIGHT_TRACE_QUIET_SECONDS="0") as server, server.browser() as browser:
        os.environ.update(sdk_variables(server.url, server.key))
        for case, size in USUAL_SIZES.items():
            if options.only in case.__name__:
                # The first round warms up.
                users = {n: User(server, browser, f"{case.__name__} {n}") for n in (size // 5, size, 10 * size)}
                _, usual, large = (timed(case(user, n)) for n, user in users.items())
                print(f"\n{case.__name__:<36}{size:>10,}{10 * size:>12,}")
                for label, ms in usual.items():
                    print(f"  {label:<34}{ms:>7,.0f} ms{large[label]:>9,.0f} ms{large[label] / ms:>7.1f}x", flush=True)


if __name__ == "__main__":
    main()
