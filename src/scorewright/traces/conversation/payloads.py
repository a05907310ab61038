"""Where in a run's inputs or outputs the messages are."""

from typing import Any

from scorewright.traces.conversation.content import first
from scorewright.traces.conversation.formats import read_list
from scorewright.traces.conversation.message import Message

EXPECTED = (
    'The thread has no readable messages. Each root run needs a "messages" list in its inputs or outputs, in OpenAI, '
    'Anthropic or LangChain format, such as {"messages": [{"role": "user", "content": "Hello"}]}.'
)

# The Python SDK puts a value that is no object under "output", and the TypeScript SDK under "outputs".
_RETURNED = ("output", "outputs")
_WRAPPERS = (*_RETURNED, "input", "inputs", "message")
_MAX_WRAPPERS = 2


def messages_of(value: Any) -> list[Message]:
    """The messages in a run's parsed inputs or outputs. Any JSON is taken, and most of it holds none."""
    return _find(value, _MAX_WRAPPERS)


def returned(outputs: Any) -> Any:
    """What a traced function returned, without the SDK's wrapper."""
    if isinstance(outputs, dict) and len(outputs) == 1 and next(iter(outputs)) in _RETURNED:
        return next(iter(outputs.values()))
    return outputs


def _find(value: Any, depth: int) -> list[Message]:
    if not isinstance(value, dict):
        return read_list(value)
    found = read_list(value.get("messages"), strings=True) or _model_call(value) or read_list(value)
    for key in _WRAPPERS if depth else ():
        found = found or _find(value.get(key), depth - 1)
    # A Responses reply repeats the request's instructions, which is harmless: each system prompt is kept once.
    if found and (system := first(value, "system", "instructions")) and isinstance(system, str | list):
        return read_list({"role": "system", "content": system}) + found
    return found


def _model_call(fields: dict[str, Any]) -> list[Message]:
    """Where a model gave several answers to choose from, the first."""
    match fields:
        case {"choices": [dict(one), *_]} | {"generations": [[dict(one), *_], *_] | [dict(one), *_]}:
            message = first(one, "message", "delta")
            if not isinstance(message, dict):
                message = {"content": one.get("text")}
            return read_list(message) or read_list({**message, "role": "assistant"})
        case {"input": str(text), "model": _} | {"input": str(text), "instructions": _} | {"prompts": [str(text)]}:
            return read_list(text, strings=True)
    return []
