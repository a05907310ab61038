"""Importing, exporting and listing a large dataset, and what an import does to ingest."""

import csv
import io
import json
import random
import time
from concurrent.futures import ThreadPoolExecutor

import psutil

from benchmarks import workload
from benchmarks.harness import arguments, bench, report


def sample_files(count):
    """About 500 bytes of text to an example."""
    words, vocabulary = random.Random(0), workload.TEXT.split()
    rows = [[" ".join(words.choices(vocabulary, k=36)) for _ in range(2)] for _ in range(count)]
    table = io.StringIO()
    csv.writer(table).writerows([["question", "answer"], *rows])
    lines = (json.dumps({"inputs": {"question": question}, "outputs": {"answer": answer}}) for question, answer in rows)
    return {"csv": table.getvalue().encode(), "jsonl": "\n".join(lines).encode()}


def watched(server, label, work):
    """Time `work`, while sending traces and sampling the server's memory."""
    process = psutil.Process(server.server.process.pid)
    slowest = peak = 0

    def timed():
        started = time.perf_counter()
        return work(), time.perf_counter() - started

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(timed)
        while not running.done():
            peak = max(peak, process.memory_info().rss)
            slowest = max(slowest, server.load([workload.as_multipart(workload.trace("live"))], connections=1))
            time.sleep(0.05)
    result, seconds = running.result()
    report(label, f"{seconds:.1f} s, peak {peak / 2**20:.0f} MB, slowest ingest {slowest * 1000:.0f} ms")
    return result


def round_trip(server, format, data, count):
    def upload():
        return server.http.post("/datasets/import", params={"name": format}, content=data).raise_for_status().json()

    def download():
        return server.http.get("/examples/export", params={"dataset": dataset["id"], "format": format}).content

    dataset = watched(server, f"Import {count:,} examples, {format}, {len(data) / 2**20:.0f} MB", upload)
    assert dataset["example_count"] == count
    assert watched(server, f"Export them, {format}", download).count(b"\n") >= count
    return dataset["id"]


def main():
    options = arguments(__doc__, examples=100_000)
    count = options.examples
    with bench(options.postgres) as server:
        *_, dataset_id = [round_trip(server, *each, count) for each in sample_files(count).items()]

        def list_all():
            return sum(len(server.get("/examples", dataset=dataset_id, offset=at)) for at in range(0, count, 100))

        assert watched(server, "List them, 100 a page as the SDKs do", list_all) == count
        watched(server, "Delete the dataset", lambda: server.delete(f"/datasets/{dataset_id}"))


if __name__ == "__main__":
    main()
