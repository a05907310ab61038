"""What one message says about a run, checked and in stored form. Every ingest route produces these."""

import msgspec

from scorewright.jsontext import Stored

MAX_NAME_LENGTH = 256
"""For project names and thread ids, which are indexed."""


class RunUpdate(msgspec.Struct, kw_only=True, gc=False):
    """None means that the message does not say. Times are microseconds, and ids are lower-case UUIDs."""

    id: str
    is_start: bool
    """A post or a whole span, as against a patch."""
    project_id: str | None = None
    project_name: str | None = None
    trace_id: str | None = None
    parent_run_id: str | None = None
    dotted_order: str | None = None
    """Derived from the parent when left out."""
    name: str | None = None
    run_type: str | None = None
    start_time: int | None = None
    end_time: int | None = None
    first_token_time: int | None = None
    status: str | None = None
    """Only "cancelled" or "interrupted"; the others follow from the end time and the error."""
    error: str | None = None
    reference_example_id: str | None = None
    tags: Stored | None = None
    """An array of strings."""
    inputs: Stored | None = None
    """An object, as are `outputs`, `metadata`, `extra` and `serialized`."""
    outputs: Stored | None = None
    metadata: Stored | None = None
    """The thread id, `ls_model_name`, `ls_provider` and `usage_metadata` are read from here."""
    extra: Stored | None = None
    """Without its metadata."""
    events: Stored | None = None
    """An array of objects."""
    serialized: Stored | None = None


class Attachment(msgspec.Struct, frozen=True):
    run_id: str
    name: str
    mime_type: str
    data: bytes


class Rejection(msgspec.Struct, frozen=True):
    """An item that was left out of its batch."""

    id: str
    error: str
