"""A list of messages as OpenAI, Anthropic or LangChain writes it. Whatever is not a message is passed over."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from scorewright.traces.conversation.content import first, read_call, read_content, split
from scorewright.traces.conversation.message import Call, Message, calling, to_text, tool_call, tool_result

_Fields = dict[str, Any]

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model"), "assistant"),
    **dict.fromkeys(("tool", "function"), "tool"),
}
_MAX_NESTING = 4


def read_list(value: Any, *, strings: bool = False) -> list[Message]:
    """`strings` reads a bare string as the user's message, as LangChain does."""
    messages: list[Message] = []
    for streamed, items in groupby(_items(value, strings, _MAX_NESTING), _is_chunk):
        for fields in [_from_chunks(list(items))] if streamed else items:
            messages += _read(fields)
    return messages


def _items(value: Any, strings: bool, depth: int) -> Iterator[_Fields]:
    if isinstance(value, dict):
        yield _unwrapped(value)
    elif isinstance(value, str) and strings:
        yield {"role": "user", "content": value}
    elif isinstance(value, list | tuple) and depth:
        if len(value) == 2 and isinstance(value[0], str) and value[0] in _ROLES:
            yield {"role": value[0], "content": value[1]}
            return
        for item in value:
            yield from _items(item, strings, depth - 1)


def _unwrapped(fields: _Fields) -> _Fields:
    if "role" in fields:
        return fields
    match fields:
        case (
            {"id": [*_, str(kind)], "kwargs": dict(inner)}
            | {"lc_id": [*_, str(kind)], "lc_kwargs": dict(inner)}
            | {"type": str(kind), "data": dict(inner)}
        ):
            return {**inner, "type": kind}
    return fields


def _is_chunk(fields: _Fields) -> bool:
    return fields.get("type") == "AIMessageChunk"


def _from_chunks(chunks: list[_Fields]) -> _Fields:
    if len(chunks) == 1:
        return chunks[0]
    contents = [chunk.get("content") for chunk in chunks]
    blocks = [block for content in contents for block in (content if isinstance(content, list) else [content])]
    texts = [block.get("text") if isinstance(block, dict) else block for block in blocks]
    pieces: dict[str, list[_Fields]] = {}
    for chunk in chunks:
        for piece in _objects(chunk.get("tool_call_chunks")) or _objects(chunk.get("tool_calls")):
            pieces.setdefault(to_text(first(piece, "index", "id")), []).append(piece)
    calls = [{**call[0], "args": "".join(to_text(piece.get("args")) for piece in call)} for call in pieces.values()]
    return {"role": "ai", "content": "".join(text for text in texts if isinstance(text, str)), "tool_calls": calls}


def _read(fields: _Fields) -> list[Message]:
    label, content = fields.get("role") or fields.get("type"), fields.get("content")
    if not isinstance(label, str):
        return []
    role = _ROLES.get(label) or _ROLES.get(label.lower().removesuffix("chunk").removesuffix("message"))
    if role is None:
        return _from_responses_item(label, fields)
    if role == "tool":
        found = "content" in fields
        return [tool_result(fields.get("tool_call_id"), fields.get("name"), read_content(content))] if found else []
    if isinstance(content, str) and content:
        messages: list[Message] = [{"role": role, "content": content}]
    else:
        messages = split(role, _spoken(fields) or content)
    if role == "assistant" and len(fields) > 1 + ("content" in fields):
        _add_calls(messages, _calls(fields))
    if isinstance(name := fields.get("name"), str) and name:
        return [message | {"name": name} if message["role"] == role else message for message in messages]
    return messages


def _spoken(fields: _Fields) -> str | None:
    """OpenAI keeps a refusal, and the words of a spoken answer, outside the content."""
    match fields:
        case {"refusal": str(text)} | {"audio": {"transcript": str(text)}}:
            return text
    return None


def _calls(fields: _Fields) -> list[Call]:
    listed = _objects(fields.get("tool_calls")) + _objects(fields.get("invalid_tool_calls"))
    for holder in (fields, *_objects([fields.get("additional_kwargs")])):
        listed = listed or _objects(holder.get("tool_calls")) or _objects([holder.get("function_call")])
    return [read_call(call) for call in listed]


def _add_calls(messages: list[Message], calls: list[Call]) -> None:
    """LangChain lists the calls that the content's blocks hold as well, and only its list is whole after streaming."""
    in_blocks = {call["id"]: call for message in messages for call in message.get("tool_calls", ())}
    for call in calls:
        if call["id"] in in_blocks:
            in_blocks[call["id"]].update(call)
        elif messages and messages[-1]["role"] == "assistant":
            messages[-1].setdefault("tool_calls", []).append(call)
        else:
            messages.append(calling([call]))


def _from_responses_item(kind: str, fields: _Fields) -> list[Message]:
    call_id, output = first(fields, "call_id", "id"), first(fields, "output", "results", "outputs", "error")
    if kind.endswith("_call_output"):
        return [tool_result(call_id, None, read_content(output))]
    if not kind.endswith("_call") or call_id is None:
        return []
    # A hosted tool has no name but its kind, and its result comes in the same item.
    name = fields.get("name") or kind.removesuffix("_call")
    call = tool_call(call_id, name, first(fields, "arguments", "args", "input", "action", "queries", "code"))
    return [calling([call])] + ([] if output is None else [tool_result(call_id, name, read_content(output))])


def _objects(value: Any) -> list[_Fields]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
