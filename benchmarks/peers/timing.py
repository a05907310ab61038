"""What the peers' client scripts share. They run in the peers' environments, and import nothing of Scorewright's."""

import re
import statistics
import time


def score(answer):
    """The same work as the harness's evaluator."""
    return len(answer.split()) * bool(re.search(r"refund|return", answer)) + ("ticket" in answer)


def median_ms(call):
    times = []
    for _ in range(9):
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return statistics.median(times) * 1000


def report(list_traces, score_some):
    """`score_some` fetches, scores and stores, and returns how many."""
    listed = median_ms(list_traces)
    started = time.perf_counter()
    count = score_some()
    print(listed, count / (time.perf_counter() - started))
