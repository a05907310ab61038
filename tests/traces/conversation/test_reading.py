import base64
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scorewright.scorers.prompts.media import Gallery
from scorewright.traces.conversation import (
    Conversation,
    Trajectory,
    as_text,
    first_human_last_ai,
    human_ai_pairs,
    messages_of,
)

SYSTEM = {"role": "system", "content": "Be brief"}
USER = {"role": "user", "content": "你好"}
ANSWER = {"role": "assistant", "content": "Sunny"}
FUNCTION = {"name": "weather", "arguments": '{"city": "Oslo"}'}
CALL = {"role": "assistant", "content": "", "tool_calls": [{"id": "c1", "type": "function", "function": FUNCTION}]}
RESULT = {"role": "tool", "content": "sun", "tool_call_id": "c1"}
TOOL_USE = {"type": "tool_use", "id": "c1", "name": "weather", "input": {"city": "Oslo"}}
LANGCHAIN_CALLS = [{"name": "weather", "args": {"city": "Oslo"}, "id": "c1", "type": "tool_call"}]
PNG = base64.b64encode(b"\x89PNG" + bytes(60)).decode()


def constructor(kind, **fields):
    return {"lc": 1, "type": "constructor", "id": ["langchain", "schema", "messages", kind], "kwargs": fields}


def chunk(content, **piece):
    return {"type": "AIMessageChunk", "content": content, "tool_call_chunks": [piece] if piece else []}


WHOLE = {
    "chat": {"messages": [{**SYSTEM, "role": "developer"}, USER, {**CALL, "content": None}, RESULT, ANSWER]},
    "responses": {
        "instructions": "Be brief",
        "input": [
            {"role": "user", "content": [{"type": "input_text", "text": "你好"}]},
            {"type": "reasoning", "id": "rs_1", "summary": []},
            {"type": "function_call", "id": "fc_1", "call_id": "c1", **FUNCTION},
            {"type": "function_call_output", "call_id": "c1", "output": "sun"},
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Sunny"}]},
        ],
    },
    "anthropic": {
        "system": [{"type": "text", "text": "Be brief", "cache_control": {"type": "ephemeral"}}],
        "messages": [
            USER,
            {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm"}, TOOL_USE]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "sun"}]},
            {"role": "assistant", "content": [{"type": "text", "text": "Sunny"}]},
        ],
    },
    "constructors": {
        "messages": [
            [
                constructor("SystemMessage", content="Be brief"),
                constructor("HumanMessage", content="你好"),
                constructor("AIMessage", content=[{**TOOL_USE, "input": {}}], tool_calls=LANGCHAIN_CALLS),
                constructor("ToolMessage", content="sun", tool_call_id="c1"),
                constructor("AIMessageChunk", content="Sunny"),
            ]
        ]
    },
    "langchain": {
        "messages": [
            ["system", "Be brief"],
            "你好",
            {"type": "ai", "content": "", "additional_kwargs": {"tool_calls": CALL["tool_calls"]}},
            {"type": "tool", "data": {"content": "sun", "tool_call_id": "c1"}},
            {"type": "remove", "content": "", "id": "1"},
            {"type": "chat", **ANSWER, "name": None},
        ]
    },
}


@pytest.mark.parametrize("name", WHOLE)
def test_every_format_reads_as_the_same_messages(name):
    assert messages_of(WHOLE[name]) == [SYSTEM, USER, CALL, RESULT, ANSWER]


@pytest.mark.parametrize(
    "outputs",
    [
        {"choices": [{"message": ANSWER}, {"message": {**ANSWER, "content": "Another choice"}}]},
        {"choices": [{"message": {"role": "assistant", "content": None, "refusal": "Sunny"}}]},
        {"choices": [{"text": "Sunny"}]},
        {"type": "message", "role": "assistant", "content": [{"type": "text", "text": "Sunny"}]},
        {"generations": [[{"text": "Sunny", "message": constructor("AIMessage", content="Sunny")}]]},
        {"generations": [[{"text": "Sunny"}]]},
        {"output": ANSWER},
        {"outputs": [ANSWER]},
        {"output": {"messages": [["ai", "Sunny"]]}},
        {"output": [chunk("Su"), chunk([{"type": "text", "text": "nny"}]), chunk([])]},
    ],
)
def test_a_reply_is_found_wherever_libraries_put_it(outputs):
    assert messages_of(outputs) == [ANSWER]


def test_a_streamed_call_is_put_together():
    chunks = [chunk("", index=0, id="c1", name="weather", args='{"city":'), chunk("", index=0, args=' "Oslo"}')]
    assert messages_of({"output": chunks}) == [CALL]


@pytest.mark.parametrize(
    "value",
    [None, "Hi", {"input": "Hi"}, {"output": ["a", "b"]}, {"role": "admin"}, {"type": "user"}, {"system": "Linux"}],
)
def test_other_data_holds_no_messages(value):
    assert messages_of(value) == []


@pytest.mark.parametrize(
    "block",
    [
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}},
        {"type": "input_image", "image_url": f"data:image/png;base64,{PNG}"},
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}},
        {"type": "image", "base64": PNG, "mime_type": "image/png"},
        {"type": "input_audio", "input_audio": {"format": "wav", "data": "AAAA"}},
    ],
)
def test_media_stay_where_a_judge_finds_them(block):
    messages = messages_of({"messages": [{"role": "user", "content": [{"type": "text", "text": "See"}, block]}]})
    gallery = Gallery()
    gallery.extract(messages)
    assert len(gallery.take_new()) == 1
    assert human_ai_pairs(messages)[0]["human"] in ("See\n[image]", "See\n[audio]")


def test_views_hold_only_what_user_and_assistant_said():
    greeting, bye = {**ANSWER, "content": "Welcome"}, {**USER, "content": "Bye"}
    messages = [SYSTEM, greeting, USER, {**CALL, "content": "Wait"}, RESULT, ANSWER, bye, CALL]
    pairs, ends = human_ai_pairs(messages), first_human_last_ai(messages)
    assert pairs == [
        {"human": None, "ai": "Welcome"},
        {"human": "你好", "ai": "Wait\n\nSunny"},
        {"human": "Bye", "ai": None},
    ]
    assert as_text("human_ai_pairs", pairs[2:]) == "<user>\nBye\n</user>"
    assert as_text("first_human_last_ai", ends) == "<user>\n你好\n</user>\n<assistant>\nSunny\n</assistant>"
    assert [json.loads(text) for text in as_text("all_messages", messages).split("\n\n")] == messages
    assert (human_ai_pairs([SYSTEM]), first_human_last_ai([SYSTEM])) == ([], {})


def damaged(value, random):
    if random.random() < 0.08:
        return random.choice([None, 0, True, "", "\ud800", "user", [], {}, [[]], [None, 1], {"type": []}, USER, CALL])
    if isinstance(value, dict):
        return {key: damaged(item, random) for key, item in value.items() if random.random() > 0.03}
    return [damaged(item, random) for item in value if random.random() > 0.1] if isinstance(value, list) else value


@settings(deadline=None, derandomize=True)
@given(st.randoms(use_true_random=True))
def test_malformed_values_never_raise(random):
    image = {"role": "user", "content": [{"type": "image", "source": {"url": "x"}}, {"type": "file", "text": "x"}]}
    shapes = [*WHOLE.values(), {"choices": [{"message": CALL}]}, {"output": [chunk("a", index=0), chunk("b"), image]}]
    conversation, trajectory = Conversation(), Trajectory()
    for _ in range(20):
        inputs, outputs = (damaged(shape, random) for shape in random.choices(shapes, k=2))
        conversation.add_turn(inputs, outputs)
        trajectory.add_run(random.choice(["llm", "tool"]), "weather", inputs, outputs, None)
    for messages in (conversation.messages, trajectory.messages):
        assert {message["role"] for message in messages} <= {"system", "user", "assistant", "tool"}
        assert as_text("human_ai_pairs", human_ai_pairs(messages)).encode().count(b"<user>") == sum(
            message["role"] == "user" for message in messages
        )
