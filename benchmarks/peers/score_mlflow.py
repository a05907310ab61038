"""Scores traces in MLflow from a client, over four connections. Its API stores one score to a call."""

import sys
from concurrent.futures import ThreadPoolExecutor

import mlflow
from timing import report, score

mlflow.set_tracking_uri(sys.argv[1])


def newest(count, **options):
    return mlflow.search_traces(locations=["0"], max_results=count, return_type="list", **options)


def store(span):
    mlflow.log_feedback(trace_id=span.trace_id, span_id=span.span_id, name="check", value=score(str(span.outputs)))


def score_some():
    spans = [span for trace in newest(100) for span in trace.data.spans]
    with ThreadPoolExecutor(4) as pool:
        return len(list(pool.map(store, spans)))


report(lambda: newest(50, include_spans=False), score_some)
