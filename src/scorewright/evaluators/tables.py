import sqlalchemy as sa

from scorewright.db.columns import Instant, Json, Plain, UserText, metadata, owner, required

evaluators = sa.Table(
    "evaluators",
    metadata,
    sa.Column("id", Plain, primary_key=True),
    owner("workspace_id", "workspaces.id", index=True),
    required("version", sa.Integer),
    required("feedback_keys", Json),
    sa.Column("metadata", Json),
    sa.Column("created_by", sa.ForeignKey("users.id", ondelete="SET NULL")),
    required("created_at", Instant),
    required("updated_at", Instant),
)

versions = sa.Table(
    "evaluator_versions",
    metadata,
    owner("evaluator_id", "evaluators.id", primary_key=True),
    sa.Column("version", sa.Integer, primary_key=True),
    required("name", UserText),
    required("definition", Plain),
    sa.Column("created_by", sa.ForeignKey("users.id", ondelete="SET NULL")),
    required("created_at", Instant),
)
