"""Evaluators written in Python or JavaScript, and the sandbox that runs them."""

from scorewright.scorers.code.definition import CodeDefinition, Limits, Tier
from scorewright.scorers.code.keys import feedback_keys
from scorewright.scorers.code.plan import takes_context
from scorewright.scorers.code.sandbox import Sandbox

__all__ = ["CodeDefinition", "Limits", "Sandbox", "Tier", "feedback_keys", "takes_context"]
