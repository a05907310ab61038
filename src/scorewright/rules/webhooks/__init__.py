"""Sending one signed webhook request, to a public address or one that an admin has allowed."""

from scorewright.rules.webhooks.failures import Refused, Undelivered
from scorewright.rules.webhooks.sender import Sender
from scorewright.rules.webhooks.signing import new_secret
from scorewright.rules.webhooks.targets import check

__all__ = ["Refused", "Sender", "Undelivered", "check", "new_secret"]
