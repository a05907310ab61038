import sqlalchemy as sa

from scorewright.db.columns import Instant, Json, Plain, Serial, UserText, metadata, owner, required

queues = sa.Table(
    "review_queues",
    metadata,
    sa.Column("id", Plain, primary_key=True),
    owner("workspace_id", "workspaces.id", index=True),
    required("name", UserText),
    sa.Column("description", UserText),
    sa.Column("instructions", UserText),
    required("rubric", Json),
    required("details", Json),
    required("is_audit", sa.Boolean),
    required("created_at", Instant),
    required("updated_at", Instant),
)

items = sa.Table(
    "review_items",
    metadata,
    sa.Column("seq", Serial, primary_key=True),
    required("id", Plain, unique=True),
    owner("queue_id", "review_queues.id"),
    owner("run_seq", "runs.seq"),
    required("is_thread", sa.Boolean),
    sa.Column("rule_id", Plain),
    required("status", Plain),
    required("added_at", Instant),
    sa.Column("reserved_until", Instant),
    sa.Column("reviewer_id", Plain),
    sa.Column("reviewed_at", Instant),
    sa.Column("labels", Json),
    sa.Column("note", UserText),
    sa.UniqueConstraint("run_seq", "queue_id", "is_thread"),
    sa.Index(None, "queue_id", "status", "added_at", "seq"),
)
