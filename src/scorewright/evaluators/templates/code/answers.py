"""Helpers: the answer in a run's or an example's outputs."""

import json

from .messages import last_turn, messages_in, text_of

# Where the answer is looked for, in this order. Put your application's own field first if it is not here.
ANSWER_FIELDS = ("answer", "final_answer", "final_output", "output", "outputs", "response", "result", "reply", "text")


def answer_of(outputs):
    """A named field, else the assistant's last message, else the only field, else all of them. None if empty."""
    if not outputs:
        return None
    for name in ANSWER_FIELDS:
        if outputs.get(name) is not None:
            return unwrapped(outputs[name])
    if messages_in(outputs):
        return unwrapped(outputs)
    if any(name in outputs for name in ANSWER_FIELDS):
        return None
    if "content" in outputs:
        return unwrapped(outputs["content"])
    return unwrapped(next(iter(outputs.values()))) if len(outputs) == 1 else outputs


def answer_and_reference(outputs, reference):
    """Like with like: a single value is never compared with all the fields of the other side."""
    pair = [answer_of(outputs), answer_of(reference)]
    for at, fields in enumerate((outputs, reference)):
        other = pair[1 - at]
        if fields and pair[at] is fields and other is not None and not isinstance(other, dict):
            shared = [name for name in outputs if name in reference]
            if len(shared) != 1:
                side, names = ("outputs", "reference")[at], ", ".join(list(fields)[:20])
                raise ValueError(f"Which field of the {side} is the answer: {names}? Add it to ANSWER_FIELDS.")
            return [unwrapped(outputs[shared[0]]), unwrapped(reference[shared[0]])]
    return pair


def unwrapped(value):
    """The reply's text if the value holds messages, and otherwise the value. A reply that only calls tools is None."""
    messages = messages_in(value)
    if not messages:
        return value
    replies = [message for message in last_turn(messages) if message["role"] == "assistant"]
    if not replies:
        return None
    text = text_of(replies[-1])
    return None if not text and (replies[-1].get("tool_calls") or replies[-1].get("content")) else text


def as_text(value):
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)
