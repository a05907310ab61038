"""Reading the messages in runs, and joining a thread's runs into one conversation."""

from scorewright.traces.conversation.joining import Conversation
from scorewright.traces.conversation.message import Message
from scorewright.traces.conversation.payloads import EXPECTED, messages_of
from scorewright.traces.conversation.trajectory import Trajectory
from scorewright.traces.conversation.views import as_text, first_human_last_ai, human_ai_pairs

__all__ = [
    "EXPECTED",
    "Conversation",
    "Message",
    "Trajectory",
    "as_text",
    "first_human_last_ai",
    "human_ai_pairs",
    "messages_of",
]
