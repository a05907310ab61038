"""Public ids: UUIDs, passed and stored as lower-case text."""

import os
import re
import time
from uuid import UUID

from scorewright.errors import Invalid

_CANONICAL = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}")


def new() -> str:
    """A version 7 UUID. They rise with time, so inserts stay at the end of an index."""
    noise = os.urandom(9).hex()
    return from_hex(f"{time.time_ns() // 1_000_000:012x}7{noise[:3]}8{noise[3:]}")


def from_hex(digits: str) -> str:
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


def parse(value: object) -> str:
    if isinstance(value, str):
        if _CANONICAL.fullmatch(value):
            return value
        try:
            return str(UUID(value))
        except ValueError:
            pass
    raise Invalid(f"{value!r:.60} is not a UUID.")
