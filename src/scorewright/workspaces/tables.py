import sqlalchemy as sa

from scorewright.db.columns import Instant, Plain, UserText, metadata, owner, required

installation = sa.Table(
    "installation",
    metadata,
    sa.Column("name", Plain, primary_key=True),
    required("value", Plain),
)

workspaces = sa.Table(
    "workspaces",
    metadata,
    sa.Column("id", Plain, primary_key=True),
    required("name", UserText),
    required("created_at", Instant),
)

users = sa.Table(
    "users",
    metadata,
    sa.Column("id", Plain, primary_key=True),
    required("name", UserText),
    required("created_at", Instant),
)

members = sa.Table(
    "members",
    metadata,
    owner("workspace_id", "workspaces.id", primary_key=True),
    owner("user_id", "users.id", primary_key=True),
    required("role", Plain),
)

api_keys = sa.Table(
    "api_keys",
    metadata,
    sa.Column("id", Plain, primary_key=True),
    owner("workspace_id", "workspaces.id"),
    owner("user_id", "users.id"),
    required("name", UserText),
    required("hash", Plain, unique=True),
    required("created_at", Instant),
    sa.Column("expires_at", Instant),
)
