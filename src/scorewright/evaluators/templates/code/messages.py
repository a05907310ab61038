"""Helpers: the chat messages in a value, as OpenAI, Anthropic, Gemini or LangChain writes them."""


def messages_in(value):
    """Each as a dict whose role is assistant, user, tool or system. Of several choices, the first."""
    if isinstance(value, list):
        return [message for item in value for message in messages_in(item)]
    if not isinstance(value, dict):
        return []
    if message := as_message(value):
        return [message]
    for name in ("choices", "generations", "candidates"):
        first = value.get(name)
        while isinstance(first, list) and first:
            first = first[0]
        if isinstance(first, dict) and (found := messages_in(first.get("message") or first.get("content"))):
            return found
        if isinstance(first, dict) and "text" in first and (name == "generations" or "finish_reason" in first):
            return [{"role": "assistant", "content": first["text"]}]
    for name in ("messages", "message", "output", "outputs"):
        if found := messages_in(value.get(name)):
            return found
    return []


def as_message(value):
    label, fields = value.get("role") or value.get("type"), value
    if label == "function_call":
        return {"role": "assistant", "tool_calls": [value]}
    if label == "constructor" and isinstance(value.get("id"), list) and value["id"]:
        label, fields = value["id"][-1], value.get("kwargs")
    elif isinstance(value.get("data"), dict):
        fields = value["data"]
    if not isinstance(label, str) or not isinstance(fields, dict):
        return None
    role = label.lower().removesuffix("chunk").removesuffix("message")
    role = {"ai": "assistant", "model": "assistant", "human": "user", "developer": "system"}.get(role, role)
    if role not in ("assistant", "user", "tool", "system"):
        return None
    if not any(name in fields for name in ("content", "parts", "tool_calls")):
        return None
    # Anthropic sends a tool's result as the user.
    is_result = role == "user" and any(block.get("type") == "tool_result" for block in blocks_of(fields))
    return {**fields, "role": "tool" if is_result else role}


def blocks_of(message):
    content = message.get("content") or message.get("parts") or []
    blocks = content if isinstance(content, list) else [content]
    return [block if isinstance(block, dict) else {"text": str(block)} for block in blocks]


def last_turn(messages):
    """What follows the user's last message, since an agent often returns the whole history."""
    asked = [position for position, message in enumerate(messages) if message["role"] == "user"]
    return messages[asked[-1] + 1 :] if asked else messages


def text_of(message):
    """Without the model's thinking."""
    said = [block for block in blocks_of(message) if block.get("type", "text") in ("text", "output_text")]
    return "".join(str(block.get("text") or "") for block in said if not block.get("thought"))
