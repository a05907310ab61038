"""Answers questions from a handbook. It knows only OpenTelemetry and OpenInference, and nothing of Scorewright."""

import os
import re

from openinference.instrumentation import TracerProvider, get_retriever_attributes
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace.export import BatchSpanProcessor

HANDBOOK = {
    "leave": "Staff get 25 days of paid leave a year.",
    "laptops": "Laptops are replaced every three years.",
    "travel": "Train travel is booked in second class.",
    "remote": "Remote work is allowed on two days a week.",
}
# Without CHAT_MODEL, these stand for the model: two good answers, one that invents, and one that cites nothing.
SCRIPT = {
    "How much leave do I get?": "Staff get 25 days of paid leave a year. [leave]",
    "When are laptops replaced?": "Laptops are replaced every three years. [laptops]",
    "Can I book first class travel?": "Yes, on any journey of over two hours. [travel]",
    "Is remote work allowed?": "Remote work is allowed on two days a week.",
}

provider = TracerProvider(resource=Resource({"service.name": "handbook"}))
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
tracer = provider.get_tracer(__name__)


def retrieve(question):
    with tracer.start_as_current_span("retrieve", openinference_span_kind="retriever") as span:
        words = re.findall(r"\w+", question.lower())
        documents = [{"id": topic, "content": text} for topic, text in HANDBOOK.items() if topic in words]
        span.set_input(question)
        span.set_attributes(get_retriever_attributes(documents=documents))
        return documents


@tracer.llm
def generate(question, documents):
    if not (model := os.environ.get("CHAT_MODEL")):
        return SCRIPT[question]
    from openai import OpenAI

    prompt = f"Answer from these documents, and cite each by its id in square brackets.\n{documents}\n\n{question}"
    reply = OpenAI().chat.completions.create(model=model, messages=[{"role": "user", "content": prompt}])
    return reply.choices[0].message.content


@tracer.chain
def answer(question):
    return generate(question, retrieve(question))


for question in SCRIPT:
    print(question, answer(question))
provider.shutdown()
