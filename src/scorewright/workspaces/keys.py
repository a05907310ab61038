"""A member's own API keys."""

from dataclasses import dataclass

import sqlalchemy as sa

from scorewright.errors import Forbidden, NotFound
from scorewright.workspaces.access import Caller, hash_key
from scorewright.workspaces.tables import api_keys


@dataclass(frozen=True)
class Key:
    id: str
    name: str
    created_at: int
    expires_at: int | None


def find(conn: sa.Connection, owner: Caller) -> list[Key]:
    """Newest first."""
    rows = conn.execute(api_keys.select().where(_owned_by(owner)).order_by(api_keys.c.created_at.desc()))
    return [Key(row.id, row.name, row.created_at, row.expires_at) for row in rows]


def check_outlasts(conn: sa.Connection, key: str, expires_at: int | None) -> None:
    """Otherwise whoever holds a key for a day could make one for good."""
    own_end = conn.scalar(sa.select(api_keys.c.expires_at).where(api_keys.c.hash == hash_key(key)))
    if own_end is not None and (expires_at is None or expires_at > own_end):
        raise Forbidden(
            "A key cannot make one that outlasts it. Give fewer expires_in_days, or sign in with a browser."
        )


def revoke(conn: sa.Connection, owner: Caller, key_id: str) -> None:
    if not conn.execute(api_keys.delete().where(_owned_by(owner), api_keys.c.id == key_id)).rowcount:
        raise NotFound(f"You have no API key {key_id} in this workspace.")


def _owned_by(owner: Caller) -> sa.ColumnElement[bool]:
    return (api_keys.c.workspace_id == owner.workspace_id) & (api_keys.c.user_id == owner.user_id)
