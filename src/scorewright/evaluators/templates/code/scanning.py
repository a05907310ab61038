"""Helpers: all the text that a run gave out."""

from .messages import as_message, last_turn


def texts_in(value, replies_only):
    """Every string at any depth, each after its field's name. `replies_only` leaves out the rest of a chat."""
    texts, pending = [], [("", value)]
    while pending:
        name, item = pending.pop()
        if isinstance(item, str):
            # A data URL is a picture or a sound, in which any pattern turns up by chance.
            if not (item.startswith("data:") and ";base64," in item[:100] and " " not in item):
                texts.append(f"{name[-40:]}: {item}" if name else item)
        elif isinstance(item, dict):
            pending.extend(item.items())
            # Only its end is repeated above, so a longer name is read on its own.
            texts.extend(key for key, inner in item.items() if len(key) > 40 or not isinstance(inner, str))
        elif isinstance(item, list):
            pending.extend(("", inner) for inner in (replies_in(item) if replies_only else item))
    return "\n".join(texts)


def replies_in(items):
    """If they are a chat's messages, only what the assistant said since the user's last."""
    messages = [as_message(item) if isinstance(item, dict) else None for item in items]
    if not all(messages):
        return items
    return [message for message in last_turn(messages) if message["role"] == "assistant"]
