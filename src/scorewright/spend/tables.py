import sqlalchemy as sa

from scorewright.db.columns import Instant, Plain, UserText, metadata, owner, required

# Nothing here refers to a rule or an evaluator by foreign key, since what was spent outlives them both.
days = sa.Table(
    "spend_days",
    metadata,
    sa.Column("rule_id", Plain, primary_key=True),
    sa.Column("day", Instant, primary_key=True),
    sa.Column("evaluator_id", Plain, primary_key=True),
    owner("workspace_id", "workspaces.id"),
    sa.Column("project_id", Plain),
    sa.Column("dataset_id", Plain),
    required("rule_name", UserText),
    required("evaluator_name", UserText),
    required("spent", sa.BigInteger),
    required("unpriced_calls", sa.BigInteger),
    required("jobs", sa.BigInteger),
    required("failed_jobs", sa.BigInteger),
    # The limit under which a job was last held that day.
    sa.Column("held_under", sa.BigInteger),
    sa.Index(None, "workspace_id", "day"),
)

reservations = sa.Table(
    "spend_reservations",
    metadata,
    sa.Column("id", Plain, primary_key=True),
    required("rule_id", Plain),
    required("day", Instant),
    required("evaluator_id", Plain),
    owner("workspace_id", "workspaces.id"),
    required("amount", sa.BigInteger),
    required("expires_at", Instant),
)
