from enum import StrEnum
from typing import Literal

import pytest
from pydantic import BaseModel, Field

from scorewright.errors import Invalid
from scorewright.scorers.judge import JudgeDefinition, from_manifest, from_structured, render, to_structured
from tests.scorers.harness import make_judge, subject

SCHEMA = {"title": "grade", "type": "object", "properties": {"correct": {"type": "boolean"}}}
STRUCTURED = {"prompt": [["human", "{{x}}"]], "schema": SCHEMA, "variable_mapping": {"x": "outputs.answer"}}


def node(name, **kwargs):
    return {"lc": 1, "type": "constructor", "id": ["langchain", "anywhere", name], "kwargs": kwargs}


def message(kind, template, template_format="f-string"):
    prompt = node("PromptTemplate", template=template, template_format=template_format)
    return node(f"{kind}MessagePromptTemplate", prompt=prompt)


MODEL = node(
    "ChatOpenAI",
    model_name="gpt-4.1",
    temperature=0,
    max_tokens=500,
    openai_api_base="https://elsewhere.test",
    default_headers={"x": "elsewhere"},
    openai_api_key={"lc": 1, "type": "secret", "id": ["ELSEWHERE_KEY"]},
)
PROMPT = node(
    "StructuredPrompt",
    schema_=SCHEMA,
    messages=[
        node("SystemMessage", content="Keep {braces}."),
        message("Human", "Grade {x} {{{x}}}"),
        message("AI", "{{x}}?", "mustache"),
        message("Human", "Yes."),
    ],
)


class Tone(StrEnum):
    WARM = "warm"
    COLD = "cold"


class Grade(BaseModel):
    stars: int = Field(ge=1, le=5, description="More is better.")
    explanation: str
    tone: Tone
    level: Literal[0, 1, 2]
    refund: bool | None
    language: str
    topics: list[Tone]


def test_each_property_of_an_imported_schema_is_feedback_except_the_comment(scoring):
    scores = scoring(from_structured({**STRUCTURED, "schema": Grade.model_json_schema()})).scores
    assert [(score.key, score.score, score.value) for score in scores] == [
        ("stars", 5, None),
        ("tone", None, "warm"),
        ("level", 0, None),
        ("refund", 1, None),
        ("language", None, "Because the mock says so."),
        ("topics", None, ["warm"]),
    ]
    assert scores[0].comment == "Because the mock says so."


def test_a_definition_survives_both_of_its_written_forms():
    changes = {"schema": Grade.model_json_schema(), "model": MODEL, "playground_settings_id": "fast"}
    definition = from_structured({**STRUCTURED, **changes})
    assert definition.connection == "fast"
    assert from_structured(to_structured(definition)) == definition
    assert JudgeDefinition.model_validate_json(definition.model_dump_json()) == definition


def test_single_braces_are_taken_for_an_f_string_when_no_format_is_given():
    definition = from_structured({**STRUCTURED, "prompt": [["human", 'Grade {x} as {{"correct": true}}']]})
    assert render(definition, subject())[-1]["content"] == 'Grade <data>It is 4.</data> as {"correct": true}'


def test_a_manifest_keeps_each_messages_role_and_format():
    definition = from_manifest(PROMPT, {"x": "outputs.answer"})
    scored = subject(outputs={"answer": 4})
    system, *rest = render(definition, scored)
    assert system["content"].startswith("Keep {braces}.")
    assert [tuple(item.values()) for item in rest] == [("user", "Grade 4 {4}"), ("assistant", "4?"), ("user", "Yes.")]
    assert render(from_structured(to_structured(definition)), scored) == [system, *rest]


@pytest.mark.parametrize(
    "rest",
    [{"last": MODEL}, {"middle": [node("RunnableBinding", bound=MODEL, kwargs={})], "last": node("JsonOutputParser")}],
)
def test_only_the_name_and_sampling_are_taken_from_a_pushed_model(rest):
    definition = from_manifest(node("RunnableSequence", first=PROMPT, **rest), {"x": "outputs"})
    assert (definition.model, definition.sampling.temperature, definition.max_output_tokens) == ("gpt-4.1", 0, 500)
    assert "elsewhere" not in definition.model_dump_json().lower()


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [
        ({}, "this is not a prompt"),
        (node("ChatPromptTemplate"), "this is ChatPromptTemplate"),
        (node("StructuredPrompt", schema_=SCHEMA, messages=[node("MessagesPlaceholder")]), "1 is MessagesPlaceholder"),
        (node("StructuredPrompt", schema_=SCHEMA, messages=[message("Human", "x", "jinja2")]), "template_format"),
    ],
)
def test_an_unusable_manifest_is_refused(manifest, cause):
    with pytest.raises(Invalid, match=cause):
        from_manifest(manifest, {})


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"prompt": None}, "needs a prompt"),
        ({"prompt": ["hello"]}, "pairs"),
        ({"prompt": [["robot", "hi"]]}, "messages.0.role"),
        ({"schema": None}, "needs a schema"),
        ({"schema": {"properties": {"comment": {"type": "string"}}}}, "no property to give as feedback"),
        ({"schema": {"properties": {"a": {"type": "object"}}}}, '"a" cannot be feedback'),
        ({"schema": {"properties": {"a": {"$ref": "#/$defs/a"}}, "$defs": {"a": {"$ref": "#/$defs/a"}}}}, "cannot be"),
        ({"model": {"model": "../../other"}}, "model's name"),
        ({"variable_mapping": {"x": 3}}, "variable_mapping.x"),
    ],
)
def test_an_unusable_inline_judge_is_refused(changes, cause):
    with pytest.raises(Invalid, match=cause):
        from_structured({**STRUCTURED, **changes})


@pytest.mark.parametrize(
    ("feedback", "cause"),
    [
        ([], "feedback: .*at least 1"),
        ([{"key": "a"}, {"key": "a"}], '"a" is used twice'),
        ([{"key": "a", "description": "\ud83d"}], "unicode"),
        ([{"key": " "}], "1 to 256"),
        ([{"key": "reasoning"}], "holds the reasoning"),
        ([{"key": "a", "type": "categorical"}], "needs labels"),
        ([{"key": "a", "labels": ["x"]}], "must be categorical"),
        ([{"key": "a", "max": 5}], "must be continuous"),
        ([{"key": "a", "type": "continuous", "min": 1, "max": 1}], "below its max"),
        ([{"key": "a", "type": "continuous", "max": float("inf")}], "finite"),
    ],
)
def test_bad_feedback_is_refused(feedback, cause):
    with pytest.raises(Invalid, match=cause):
        make_judge(feedback=feedback)
