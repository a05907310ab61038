import sqlalchemy as sa

from scorewright.db.columns import Instant, Json, Plain, UserText, metadata, owner, required

# `Composite` says what these columns mean.
composites = sa.Table(
    "composites",
    metadata,
    sa.Column("id", Plain, primary_key=True),
    owner("workspace_id", "workspaces.id", index=True),
    owner("project_id", "projects.id", nullable=True, index=True),
    owner("dataset_id", "datasets.id", nullable=True, index=True),
    required("key", UserText),
    required("aggregation", Plain),
    required("weights", Json),
    required("is_deleted", sa.Boolean),
    required("created_at", Instant),
    required("updated_at", Instant),
    sa.Column("scan_project_id", Plain),
    sa.Column("scan_cursor", Plain),
    required("runs", sa.BigInteger),
    required("scanned", sa.BigInteger),
    required("scanned_at", Instant),
)
