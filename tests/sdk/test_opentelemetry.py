"""Spans go over HTTP and end in a score."""

import time
import uuid

import pytest
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

COUNT_TOKENS = "def perform_eval(run):\n    return {'tokens': run['total_tokens']}"
CALL = {
    "gen_ai.operation.name": "chat",
    "gen_ai.request.model": "gpt-4.1-mini",
    "gen_ai.usage.input_tokens": 1000,
    "gen_ai.usage.output_tokens": 100,
}


@pytest.mark.parametrize(
    ("path", "compression"), [("/otel/v1/traces", Compression.Gzip), ("/v1/traces", Compression.NoCompression)]
)
def test_the_exporters_trace_is_scored_and_the_sdk_reads_it_back(ws, client, caplog, path, compression):
    ws.rule(COUNT_TOKENS, filter="eq(is_root, true)", include_extended_stats=True)
    headers = {"x-api-key": ws.key, "Langsmith-Project": "shop"}
    provider = TracerProvider()
    provider.add_span_processor(
        SimpleSpanProcessor(OTLPSpanExporter(ws.url + path, headers=headers, compression=compression))
    )
    tracer = provider.get_tracer("shop")
    with tracer.start_as_current_span("agent") as span:
        tracer.start_span("chat", attributes=CALL).end()
    provider.shutdown()
    assert caplog.messages == []

    run_id = uuid.UUID(int=span.get_span_context().span_id)
    assert ws.scores({"id": str(run_id)}) == {"tokens": 1100}
    with pytest.deprecated_call():
        (call,) = client.read_run(run_id, load_child_runs=True).child_runs
    assert (call.run_type, float(call.total_cost)) == ("llm", pytest.approx(0.00056))


def test_a_span_in_json_is_scored(ws):
    ws.rule(COUNT_TOKENS, include_extended_stats=True)
    span = {
        "traceId": uuid.uuid4().hex,
        "spanId": "b7ad6b7169203331",
        "name": "chat",
        "startTimeUnixNano": str(time.time_ns()),
        "endTimeUnixNano": str(time.time_ns()),
        "attributes": [
            {"key": key, "value": {"intValue" if isinstance(value, int) else "stringValue": str(value)}}
            for key, value in CALL.items()
        ],
    }
    resource = {"attributes": [{"key": "service.name", "value": {"stringValue": "shop"}}]}
    export = {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": [span]}]}]}
    assert ws.http.post("/v1/traces", json=export).json() == {}
    assert ws.scores({"id": "00000000-0000-0000-b7ad-6b7169203331"}) == {"tokens": 1100}
