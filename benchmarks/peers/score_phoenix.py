"""Scores spans in Phoenix from a client, 500 to a call, waiting until each call's scores are stored."""

import sys

from phoenix.client import Client
from timing import report, score

client = Client(base_url=sys.argv[1])


def newest(count, **options):
    return client.spans.get_spans(project_identifier="default", limit=count, timeout=300, **options)


def score_some():
    scores = [
        {
            "name": "check",
            "span_id": span["context"]["span_id"],
            "annotator_kind": "CODE",
            "result": {"score": score(span["attributes"]["output.value"])},
        }
        for span in newest(2000)
    ]
    for start in range(0, len(scores), 500):
        client.spans.log_span_annotations(span_annotations=scores[start : start + 500], sync=True)
    return len(scores)


report(lambda: newest(50, parent_id="null"), score_some)
