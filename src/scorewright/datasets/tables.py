import sqlalchemy as sa

from scorewright.db.columns import Instant, Json, Plain, Serial, UserText, metadata, owner, required

datasets = sa.Table(
    "datasets",
    metadata,
    sa.Column("id", Plain, primary_key=True),
    owner("workspace_id", "workspaces.id"),
    # A dataset with no name is hidden: an import is still filling it, or it is being deleted.
    sa.Column("name", UserText),
    sa.Column("description", UserText),
    required("data_type", Plain),
    sa.Column("inputs_schema", Json),
    sa.Column("outputs_schema", Json),
    sa.Column("metadata", Json),
    required("created_at", Instant),
    required("modified_at", Instant),
    required("example_count", sa.BigInteger),
    sa.UniqueConstraint("workspace_id", "name"),
)

# A version's examples are seen only once it has an `as_of`, so an import can write them in many short transactions.
versions = sa.Table(
    "dataset_versions",
    metadata,
    sa.Column("seq", Serial, primary_key=True),
    owner("dataset_id", "datasets.id"),
    required("begun_at", Instant),
    sa.Column("as_of", Instant),
    sa.Column("example_count", sa.BigInteger),
    sa.Index(None, "dataset_id", "as_of"),
)

tags = sa.Table(
    "dataset_tags",
    metadata,
    owner("dataset_id", "datasets.id", primary_key=True),
    sa.Column("name", UserText, primary_key=True),
    required("as_of", Instant),
)

# One row for each revision of an example. It holds from its version's `as_of` until `replaced_at`.
examples = sa.Table(
    "examples",
    metadata,
    sa.Column("seq", Serial, primary_key=True),
    required("id", Plain),
    required("workspace_id", Plain),
    owner("dataset_id", "datasets.id"),
    required("version_seq", sa.BigInteger),
    required("replaced_at", Instant),
    required("position", sa.BigInteger),
    required("created_at", Instant),
    sa.Column("source_run_id", Plain),
    required("splits", Plain),
    sa.Column("attachments", Json),
    required("metadata", Plain),
    sa.Column("outputs", Plain),
    required("inputs", Plain),
    sa.UniqueConstraint("id", "workspace_id", "replaced_at"),
    sa.Index(None, "dataset_id", "position", "replaced_at", "version_seq"),
)

# Attachments' bytes, kept once however many revisions of the example name them.
files = sa.Table(
    "example_files",
    metadata,
    sa.Column("seq", Serial, primary_key=True),
    owner("dataset_id", "datasets.id", index=True),
    required("example_id", Plain),
    required("digest", Plain),
    required("mime_type", UserText),
    required("data", sa.LargeBinary),
    sa.UniqueConstraint("example_id", "digest", "dataset_id"),
)

comparative_experiments = sa.Table(
    "comparative_experiments",
    metadata,
    sa.Column("id", Plain, primary_key=True),
    owner("dataset_id", "datasets.id", index=True),
    sa.Column("name", UserText),
    sa.Column("description", UserText),
    required("experiment_ids", Json),
    sa.Column("extra", Json),
    required("created_at", Instant),
)
