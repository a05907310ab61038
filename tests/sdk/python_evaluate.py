"""An offline evaluation, as a Python program runs one. test_evaluate.py runs this file under each version."""

import asyncio
import io
import os
import sys

# The old SDK shares this environment, and fails on a langchain-core that was made for the new one.
sys.modules["langchain_core"] = None

import langsmith  # noqa: E402

assert os.environ["SDK_VERSION"] in ("newest", langsmith.__version__)
client = langsmith.Client()
dataset = client.upload_csv(("words.csv", io.BytesIO(b"q,a\none,ONE\ntwo,2\n")), ["q"], ["a"])
extra = client.create_example({"q": "scan"}, dataset_id=dataset.id, attachments={"page": ("image/png", b"\xff\0")})
client.update_example(extra.id, outputs={"a": "SCAN"})
client.update_dataset_splits(dataset_id=dataset.id, split_name="scans", example_ids=[extra.id])
assert client.list_dataset_splits(dataset_id=dataset.id) == ["base", "scans"]


def shout(inputs, attachments):
    assert inputs["q"] != "scan" or attachments["page"]["reader"].read() == b"\xff\0"
    return {"a": inputs["q"].upper()}


async def shout_later(inputs):
    return {"a": inputs["q"].upper()}


def exact(outputs, reference_outputs):
    return outputs == reference_outputs


def rows(runs, examples):
    return {"key": "rows", "score": len(runs)}


options = {"data": dataset.name, "evaluators": [exact], "summary_evaluators": [rows], "client": client}
for done in (langsmith.evaluate(shout, **options), asyncio.run(langsmith.aevaluate(shout_later, **options))):
    client.flush()
    results = client.get_experiment_results(name=done.experiment_name)
    assert {key: round(each["avg"], 2) for key, each in results["feedback_stats"].items()} == {"exact": 0.67, "rows": 3}
    assert sorted(row.runs[0].outputs["a"] for row in results["examples_with_runs"]) == ["ONE", "SCAN", "TWO"]
