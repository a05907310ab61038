"""Who is calling, and what they may do. A key acts as its owner, with the role that the owner has now."""

import hashlib
import secrets
from dataclasses import dataclass
from typing import Literal, get_args

import sqlalchemy as sa

from scorewright import clock, ids
from scorewright.errors import Forbidden, Unauthenticated
from scorewright.workspaces.tables import api_keys, members, users

Role = Literal["viewer", "editor", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)


@dataclass(frozen=True)
class Caller:
    workspace_id: str
    user_id: str
    role: Role

    def require(self, role: Role) -> None:
        if ROLES.index(self.role) < ROLES.index(role):
            raise Forbidden(f"This needs the {role} role in the workspace, and yours is {self.role}.")


def authenticate(conn: sa.Connection, key: str) -> Caller:
    row = conn.execute(
        sa.select(members, api_keys.c.expires_at)
        .join(api_keys, (api_keys.c.workspace_id == members.c.workspace_id) & (api_keys.c.user_id == members.c.user_id))
        .where(api_keys.c.hash == hash_key(key))
    ).first()
    if row is None:
        raise Unauthenticated("The API key is not known to this server.")
    if row.expires_at is not None and row.expires_at <= clock.now():
        raise Unauthenticated("The API key has expired.")
    return Caller(row.workspace_id, row.user_id, row.role)


def add_member(conn: sa.Connection, workspace_id: str, name: str, role: Role) -> Caller:
    user_id = ids.new()
    conn.execute(users.insert().values(id=user_id, name=name, created_at=clock.now()))
    conn.execute(members.insert().values(workspace_id=workspace_id, user_id=user_id, role=role))
    return Caller(workspace_id, user_id, role)


def create_key(
    conn: sa.Connection, owner: Caller, name: str, *, key: str | None = None, expires_at: int | None = None
) -> str:
    """Return the key. Only its hash is kept."""
    key = key or f"sw_{secrets.token_urlsafe(32)}"
    conn.execute(
        api_keys.insert().values(
            id=ids.new(),
            workspace_id=owner.workspace_id,
            user_id=owner.user_id,
            name=name,
            hash=hash_key(key),
            created_at=clock.now(),
            expires_at=expires_at,
        )
    )
    return key


def hash_key(key: str) -> str:
    # Keys are long and random, so a slow hash would add nothing but latency.
    return hashlib.sha256(key.encode()).hexdigest()
