"""The errors that features raise. Each entry point translates them once, and shows their text as it is."""

from collections.abc import Iterable
from difflib import get_close_matches


class ScorewrightError(Exception):
    """A failure that the caller can act on. The message says what was wrong, where, and what to try."""


class Invalid(ScorewrightError):
    """The input cannot be used as given."""


class TooLarge(Invalid):
    """The input is past a stated limit of size."""


class Unauthenticated(ScorewrightError):
    """The caller is unknown."""


class Forbidden(ScorewrightError):
    """The caller is known, and may not do this."""


class NotFound(ScorewrightError):
    """No such thing in the caller's workspace."""


class Conflict(ScorewrightError):
    """The request contradicts what is stored, and repeating it will not help."""


class Unavailable(ScorewrightError):
    """The server cannot do this now; the same request may succeed shortly."""


class Outage(Unavailable):
    """The database is down, full or out of reach, so any other request would fail in the same way."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence naming the nearest known word, with a leading space, or nothing when none is near."""
    nearest = get_close_matches(word[:100].lower(), list(known), n=1)
    return f' Did you mean "{nearest[0]}"?' if nearest else ""
