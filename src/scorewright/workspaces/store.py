"""Workspaces and their settings."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal

import sqlalchemy as sa

from scorewright import clock, ids
from scorewright.workspaces.tables import workspaces

Tier = Literal["base", "extended"]


@dataclass(frozen=True)
class Workspace:
    id: str
    name: str
    created_at: int
    tracks_spend: bool = True
    default_spend_limit: int | None = None
    """Nano-dollars a week, for each rule that has no limit of its own."""
    trace_tier: Tier = "base"
    """Of new traces, in each project that has no tier of its own."""


def create(conn: sa.Connection, name: str) -> Workspace:
    workspace = Workspace(ids.new(), name, clock.now())
    conn.execute(workspaces.insert().values(asdict(workspace)))
    return workspace


def get(conn: sa.Connection, workspace_id: str) -> Workspace:
    return Workspace(**conn.execute(workspaces.select().where(workspaces.c.id == workspace_id)).mappings().one())


def update(conn: sa.Connection, workspace_id: str, changes: Mapping[str, Any]) -> Workspace:
    if changes:
        conn.execute(workspaces.update().where(workspaces.c.id == workspace_id).values(changes))
    return get(conn, workspace_id)
