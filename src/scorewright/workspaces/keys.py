"""A member's own API keys."""

from dataclasses import dataclass

import sqlalchemy as sa

from scorewright.errors import NotFound
from scorewright.workspaces.access import Caller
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


def revoke(conn: sa.Connection, owner: Caller, key_id: str) -> None:
    if not conn.execute(api_keys.delete().where(_owned_by(owner), api_keys.c.id == key_id)).rowcount:
        raise NotFound(f"You have no API key {key_id} in this workspace.")


def _owned_by(owner: Caller) -> sa.ColumnElement[bool]:
    return (api_keys.c.workspace_id == owner.workspace_id) & (api_keys.c.user_id == owner.user_id)
