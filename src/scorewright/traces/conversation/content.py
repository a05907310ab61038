"""What a message holds: text, media, tool calls and tool results. A model's private reasoning is left out."""

from typing import Any

from scorewright.traces.conversation.message import Call, Content, Message, Part, to_text, tool_call, tool_result

_TEXT = {"text", "input_text", "output_text", "text-plain"}
_REASONING = {"thinking", "redacted_thinking", "reasoning", "reasoning_content"}
_MEDIA = {"image", "audio", "video", "file", "document", "media"}
_CALLS = {"tool_use", "server_tool_use", "mcp_tool_use", "tool_call", "server_tool_call", "function_call"}


def split(role: str, content: Any) -> list[Message]:
    """One message becomes several where it holds tool results, since each result is a message of its own."""
    messages: list[Message] = []
    blocks: list[Any] = []
    calls: list[Call] = []

    def finish() -> None:
        said = read_content(blocks)
        if said or calls:
            messages.append({"role": role, "content": said} | ({"tool_calls": calls[:]} if calls else {}))
        blocks.clear()
        calls.clear()

    for block in content if isinstance(content, list) else [content]:
        kind = _kind(block)
        if kind in _CALLS and role == "assistant":
            calls.append(read_call(block))
        elif kind.endswith("tool_result"):
            if role == "assistant":
                finish()
            call_id = first(block, "tool_use_id", "tool_call_id")
            messages.append(tool_result(call_id, None, read_content(first(block, "content", "output"))))
        else:
            blocks.append(block)
    finish()
    return messages


def read_content(content: Any) -> Content:
    if not isinstance(content, list):
        return to_text(content)
    if content and not any(isinstance(block, str) or _kind(block) for block in content):
        # Data, such as the rows that a tool found.
        return "\n".join(filter(None, map(to_text, content)))
    parts = [part for part in map(_part, content) if part.get("text") != ""]
    if all(part["type"] == "text" for part in parts):
        return "\n".join(part["text"] for part in parts)
    return parts


def read_call(fields: dict[str, Any]) -> Call:
    inner = first(fields, "function", "custom")
    named = inner if isinstance(inner, dict) else fields
    return tool_call(first(fields, "call_id", "id"), named.get("name"), first(named, "arguments", "args", "input"))


def first(fields: dict[str, Any], *keys: str) -> Any:
    return next((fields[key] for key in keys if fields.get(key) is not None), None)


def _kind(block: Any) -> str:
    return block["type"] if isinstance(block, dict) and isinstance(block.get("type"), str) else ""


def _part(block: Any) -> Part:
    kind = _kind(block)
    if kind in _REASONING:
        block = None
    elif kind in _TEXT or kind == "refusal":
        block = first(block, "text", "refusal")
    elif kind.removeprefix("input_").removesuffix("_url") in _MEDIA:
        url = _image_url(block) if "image" in kind else None
        return {"type": "image_url", "image_url": {"url": url}} if url else dict(block)
    return {"type": "text", "text": to_text(block)}


def _image_url(block: Part) -> str | None:
    match first(block, "image_url", "source") or block:
        case str(url) | {"url": str(url)}:
            return url
        case (
            {"media_type": str(mime_type), "data": str(data)}
            | {"mime_type": str(mime_type), "base64": str(data)}
            | {"mime_type": str(mime_type), "data": str(data)}
        ):
            return f"data:{mime_type};base64,{data}"
    return None
