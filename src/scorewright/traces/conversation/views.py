"""The shorter views of a conversation, and how each reads as one string."""

from collections.abc import Iterable, Sequence
from typing import Any

from scorewright.scorers.prompts.media import Gallery
from scorewright.scorers.prompts.values import Ends, Pairs, Records, show
from scorewright.traces.conversation.message import Message

_VIEWS = {"all_messages": Records, "human_ai_pairs": Pairs, "first_human_last_ai": Ends}


def human_ai_pairs(messages: Iterable[Message]) -> list[dict[str, str | None]]:
    """Each of the user's messages with all that the assistant said to it. A side that said nothing is None."""
    turns: list[tuple[str | None, list[str]]] = []
    for message in messages:
        if message["role"] == "user":
            turns.append((_words(message), []))
        elif message["role"] == "assistant" and message["content"]:
            turns = turns or [(None, [])]
            turns[-1][1].append(_words(message))
    return [{"human": human, "ai": "\n\n".join(answers) or None} for human, answers in turns]


def first_human_last_ai(messages: Sequence[Message]) -> dict[str, str | None]:
    """Empty when neither spoke, so that a judge skips the thread."""
    ends = {"first_human": _first("user", messages), "last_ai": _first("assistant", reversed(messages))}
    return ends if any(ends.values()) else {}


def as_text(view_name: str, value: Any) -> str:
    """A view as code gets it, which is the text that a judge reads. Media leave a label, such as "[image 1]"."""
    return show(_VIEWS[view_name](value), Gallery())


def _first(role: str, messages: Iterable[Message]) -> str | None:
    return next((_words(message) for message in messages if message["role"] == role and message["content"]), None)


def _words(message: Message) -> str:
    if isinstance(content := message["content"], str):
        return content
    return "\n".join(
        part["text"] if part["type"] == "text" else f"[{part['type'].removeprefix('input_').removesuffix('_url')}]"
        for part in content
    )
