"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "changes",
        sa.Column("seq", SERIAL, nullable=False),
        sa.Column("project_id", TEXT, nullable=False),
        sa.Column("run_seqs", TEXT, nullable=False),
        sa.Column("feedback_keys", TEXT, nullable=True),
        sa.Column("chain", TEXT, nullable=True),
        sa.Column("is_bulk", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("seq", name="pk_changes"),
    )
    op.create_table(
        "installation",
        sa.Column("name", TEXT, nullable=False),
        sa.Column("value", TEXT, nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_installation"),
    )
    op.create_table(
        "password_attempts",
        sa.Column("id", TEXT, nullable=False),
        sa.Column("login_hash", TEXT, nullable=False),
        sa.Column("address", TEXT, nullable=False),
        sa.Column("made_at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_password_attempts"),
    )
    op.create_index("ix_password_attempts_address", "password_attempts", ["address"])
    op.create_index("ix_password_attempts_login_hash", "password_attempts", ["login_hash"])
    op.create_index("ix_password_attempts_made_at", "password_attempts", ["made_at"])
    op.create_table(
        "users",
        sa.Column("id", TEXT, nullable=False),
        sa.Column("name", TEXT, nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_users"),
    )
    op.create_table(
        "workspaces",
        sa.Column("id", TEXT, nullable=False),
        sa.Column("name", TEXT, nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("tracks_spend", sa.Boolean(), nullable=False),
        sa.Column("default_spend_limit", sa.BigInteger(), nullable=True),
        sa.Column("trace_tier", TEXT, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_workspaces"),
    )
    op.create_table(
        "api_keys",
        sa.Column("id", TEXT, nullable=False),
        sa.Column("workspace_id", TEXT, nullable=False),
        sa.Column("user_id", TEXT, nullable=False),
        sa.Column("name", TEXT, nullable=False),
        sa.Column("hash", TEXT, nullable=False),
        sa.Column("service_role", TEXT, nullable=True),
        sa.Column("created_by", TEXT, nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("expires_at", sa.BigInteger(), nullable=True),
        sa.ForeignKeyConstraint(["created_by"], ["users.id"], name="fk_api_keys_created_by", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name="fk_api_keys_user_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(
            ["workspace_id"], ["workspaces.id"], name="fk_api_keys_workspace_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_api_keys"),
        sa.UniqueConstraint("hash", name="uq_api_keys_hash"),
    )
    op.create_table(
        "audit_log",
        sa.Column("seq", SERIAL, nullable=False),
        sa.Column("workspace_id", TEXT, nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("actor_id", TEXT, nullable=True),
        sa.Column("actor_name", TEXT, nullable=True),
        sa.Column("is_service", sa.Boolean(), nullable=False),
        sa.Column("key_name", TEXT, nullable=True),
        sa.Column("action", TEXT, nullable=False),
        sa.Column("kind", TEXT, nullable=False),
        sa.Column("subject_id", TEXT, nullable=False),
        sa.Column("subject_name", TEXT, nullable=False),
        sa.Column("changes", TEXT, nullable=False),
        sa.ForeignKeyConstraint(
            ["workspace_id"], ["workspaces.id"], name="fk_audit_log_workspace_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("seq", name="pk_audit_log"),
    )
    op.create_index("ix_audit_log_workspace_id_seq", "audit_log", ["workspace_id", "seq"])
    op.create_table(
        "connections",
        sa.Column("id", TEXT, nullable=False),
        sa.Column("workspace_id", TEXT, nullable=False),
        sa.Column("name", TEXT, nullable=False),
        sa.Column("settings", TEXT, nullable=False),
        sa.Column("secret_name", TEXT, nullable=True),
        sa.Column("encrypted", TEXT, nullable=False),
        sa.Column("updated_at", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["workspace_id"], ["workspaces.id"], name="fk_connections_workspace_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_connections"),
        sa.UniqueConstraint("workspace_id", "name", name="uq_connections_workspace_id_name"),
    )
    op.create_table(
        "datasets",
        sa.Column("id", TEXT, nullable=False),
        sa.Column("workspace_id", TEXT, nullable=False),
        sa.Column("name", TEXT, nullable=True),
        sa.Column("description", TEXT, nullable=True),
        sa.Column("data_type", TEXT, nullable=False),
        sa.Column("inputs_schema", TEXT, nullable=True),
        sa.Column("outputs_schema", TEXT, nullable=True),
        sa.Column("metadata", TEXT, nullable=True),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("modified_at", sa.BigInteger(), nullable=False),
        sa.Column("example_count", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["workspace_id"], ["workspaces.id"], name="fk_datasets_workspace_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_datasets"),
        sa.UniqueConstraint("workspace_id", "name", name="uq_datasets_workspace_id_name"),
    )
    op.create_table(
        "expiry",
        sa.Column("workspace_id", TEXT, nullable=False),
        sa.Column("tier", TEXT, nullable=False),
        sa.Column("days", sa.Integer(), nullable=False),
        sa.Column("swept_until", sa.BigInteger(), nullable=False),
        sa.Column("swept_seq", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["workspace_id"], ["workspaces.id"], name="fk_expiry_workspace_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("workspace_id", "tier", name="pk_expiry"),
    )
    op.create_table(
        "feedback_configs",
        sa.Column("id", TEXT, nullable=False),
        sa.Column("workspace_id", TEXT, nullable=False),
        sa.Column("key", TEXT, nullable=False),
        sa.Column("config", TEXT, nullable=False),
        sa.Column("is_lower_score_better", sa.Boolean(), nullable=True),
        sa.Column("is_enforced", sa.Boolean(), nullable=False),
        sa.Column("modified_at", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["workspace_id"], ["workspaces.id"], name="fk_feedback_configs_workspace_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_feedback_configs"),
        sa.UniqueConstraint("workspace_id", "key", name="uq_feedback_configs_workspace_id_key"),
    )
    op.create_table(
        "feedback_tokens",
        sa.Column("id", TEXT, nullable=False),
        sa.Column("workspace_id", TEXT, nullable=False),
        sa.Column("run_id", TEXT, nullable=False),
        sa.Column("key", TEXT, nullable=False),
        sa.Column("config", TEXT, nullable=True),
        sa.Column("expires_at", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["workspace_id"], ["workspaces.id"], name="fk_feedback_tokens_workspace_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_feedback_tokens"),
    )
    op.create_index("ix_feedback_tokens_expires_at", "feedback_tokens", ["expires_at"])
    op.create_index("ix_feedback_tokens_run_id", "feedback_tokens", ["run_id"])
    op.create_table(
        "identities",
        sa.Column("user_id", TEXT, nullable=False),
        sa.Column("issuer", TEXT, nullable=False),
        sa.Column("subject", TEXT, nullable=False),
        sa.Column("label", TEXT, nullable=False),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name="fk_identities_user_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("user_id", name="pk_identities"),
        sa.UniqueConstraint("issuer", "subject", name="uq_identities_issuer_subject"),
    )
    op.create_table(
        "members",
        sa.Column("workspace_id", TEXT, nullable=False),
        sa.Column("user_id", TEXT, nullable=False),
        sa.Column("role", TEXT, nullable=False),
        sa.Column("email", TEXT, nullable=True),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name="fk_members_user_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(
            ["workspace_id"], ["workspaces.id"], name="fk_members_workspace_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("workspace_id", "user_id", name="pk_members"),
    )
    op.create_table(
        "passwords",
        sa.Column("user_id", TEXT, nullable=False),
        sa.Column("login", TEXT, nullable=False),
        sa.Column("hash", TEXT, nullable=False),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name="fk_passwords_user_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("user_id", name="pk_passwords"),
        sa.UniqueConstraint("login", name="uq_passwords_login"),
    )
    op.create_table(
        "projects",
        sa.Column("id", TEXT, nullable=False),
        sa.Column("workspace_id", TEXT, nullable=False),
        sa.Column("name", TEXT, nullable=False),
        sa.Column("description", TEXT, nullable=True),
        sa.Column("extra", TEXT, nullable=True),
        sa.Column("reference_dataset_id", TEXT, nullable=True),
        sa.Column("thread_idle_seconds", sa.Double(), nullable=True),
        sa.Column("trace_tier", TEXT, nullable=True),
        sa.Column("num_examples", sa.BigInteger(), nullable=True),
        sa.Column("num_repetitions", sa.BigInteger(), nullable=True),
        sa.Column("start_time", sa.BigInteger(), nullable=False),
        sa.Column("end_time", sa.BigInteger(), nullable=True),
        sa.ForeignKeyConstraint(
            ["workspace_id"], ["workspaces.id"], name="fk_projects_workspace_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_projects"),
        sa.UniqueConstraint("workspace_id", "name", name="uq_projects_workspace_id_name"),
    )
    op.create_table(
        "prompts",
        sa.Column("id", TEXT, nullable=False),
        sa.Column("workspace_id", TEXT, nullable=False),
        sa.Column("handle", TEXT, nullable=False),
        sa.Column("description", TEXT, nullable=True),
        sa.Column("readme", TEXT, nullable=True),
        sa.Column("tags", TEXT, nullable=False),
        sa.Column("is_archived", sa.Boolean(), nullable=False),
        sa.Column("commit_tags", TEXT, nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("updated_at", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["workspace_id"], ["workspaces.id"], name="fk_prompts_workspace_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_prompts"),
        sa.UniqueConstraint("workspace_id", "handle", name="uq_prompts_workspace_id_handle"),
    )
    op.create_table(
        "review_queues",
        sa.Column("id", TEXT, nullable=False),
        sa.Column("workspace_id", TEXT, nullable=False),
        sa.Column("name", TEXT, nullable=False),
        sa.Column("description", TEXT, nullable=True),
        sa.Column("instructions", TEXT, nullable=True),
        sa.Column("rubric", TEXT, nullable=False),
        sa.Column("details", TEXT, nullable=False),
        sa.Column("is_audit", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("updated_at", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["workspace_id"], ["workspaces.id"], name="fk_review_queues_workspace_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_review_queues"),
    )
    op.create_index("ix_review_queues_workspace_id", "review_queues", ["workspace_id"])
    op.create_table(
        "secrets",
        sa.Column("workspace_id", TEXT, nullable=False),
        sa.Column("name", TEXT, nullable=False),
        sa.Column("encrypted", TEXT, nullable=False),
        sa.Column("hosts", TEXT, nullable=False),
        sa.ForeignKeyConstraint(
            ["workspace_id"], ["workspaces.id"], name="fk_secrets_workspace_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("workspace_id", "name", name="pk_secrets"),
    )
    op.create_table(
        "sign_in_links",
        sa.Column("hash", TEXT, nullable=False),
        sa.Column("user_id", TEXT, nullable=False),
        sa.Column("expires_at", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name="fk_sign_in_links_user_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("hash", name="pk_sign_in_links"),
    )
    op.create_table(
        "sign_ins",
        sa.Column("hash", TEXT, nullable=False),
        sa.Column("workspace_id", TEXT, nullable=False),
        sa.Column("user_id", TEXT, nullable=False),
        sa.Column("is_by_link", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name="fk_sign_ins_user_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(
            ["workspace_id"], ["workspaces.id"], name="fk_sign_ins_workspace_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("hash", name="pk_sign_ins"),
    )
    op.create_table(
        "spend_days",
        sa.Column("rule_id", TEXT, nullable=False),
        sa.Column("day", sa.BigInteger(), nullable=False),
        sa.Column("evaluator_id", TEXT, nullable=False),
        sa.Column("workspace_id", TEXT, nullable=False),
        sa.Column("project_id", TEXT, nullable=True),
        sa.Column("dataset_id", TEXT, nullable=True),
        sa.Column("rule_name", TEXT, nullable=False),
        sa.Column("evaluator_name", TEXT, nullable=False),
        sa.Column("spent", sa.BigInteger(), nullable=False),
        sa.Column("unpriced_calls", sa.BigInteger(), nullable=False),
        sa.Column("jobs", sa.BigInteger(), nullable=False),
        sa.Column("failed_jobs", sa.BigInteger(), nullable=False),
        sa.Column("held_under", sa.BigInteger(), nullable=True),
        sa.ForeignKeyConstraint(
            ["workspace_id"], ["workspaces.id"], name="fk_spend_days_workspace_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("rule_id", "day", "evaluator_id", name="pk_spend_days"),
    )
    op.create_index("ix_spend_days_workspace_id_day", "spend_days", ["workspace_id", "day"])
    op.create_table(
        "spend_reservations",
        sa.Column("id", TEXT, nullable=False),
        sa.Column("rule_id", TEXT, nullable=False),
        sa.Column("day", sa.BigInteger(), nullable=False),
        sa.Column("evaluator_id", TEXT, nullable=False),
        sa.Column("workspace_id", TEXT, nullable=False),
        sa.Column("amount", sa.BigInteger(), nullable=False),
        sa.Column("expires_at", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["workspace_id"], ["workspaces.id"], name="fk_spend_reservations_workspace_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_spend_reservations"),
    )
    op.create_table(
        "comparative_experiments",
        sa.Column("id", TEXT, nullable=False),
        sa.Column("dataset_id", TEXT, nullable=False),
        sa.Column("name", TEXT, nullable=True),
        sa.Column("description", TEXT, nullable=True),
        sa.Column("experiment_ids", TEXT, nullable=False),
        sa.Column("extra", TEXT, nullable=True),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["dataset_id"], ["datasets.id"], name="fk_comparative_experiments_dataset_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_comparative_experiments"),
    )
    op.create_index("ix_comparative_experiments_dataset_id", "comparative_experiments", ["dataset_id"])
    op.create_table(
        "composites",
        sa.Column("id", TEXT, nullable=False),
        sa.Column("workspace_id", TEXT, nullable=False),
        sa.Column("project_id", TEXT, nullable=True),
        sa.Column("dataset_id", TEXT, nullable=True),
        sa.Column("key", TEXT, nullable=False),
        sa.Column("aggregation", TEXT, nullable=False),
        sa.Column("weights", TEXT, nullable=False),
        sa.Column("is_deleted", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("updated_at", sa.BigInteger(), nullable=False),
        sa.Column("scan_project_id", TEXT, nullable=True),
        sa.Column("scan_cursor", TEXT, nullable=True),
        sa.Column("runs", sa.BigInteger(), nullable=False),
        sa.Column("scanned", sa.BigInteger(), nullable=False),
        sa.Column("scanned_at", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["dataset_id"], ["datasets.id"], name="fk_composites_dataset_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_composites_project_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(
            ["workspace_id"], ["workspaces.id"], name="fk_composites_workspace_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_composites"),
    )
    op.create_index("ix_composites_dataset_id", "composites", ["dataset_id"])
    op.create_index("ix_composites_project_id", "composites", ["project_id"])
    op.create_index("ix_composites_workspace_id", "composites", ["workspace_id"])
    op.create_table(
        "dataset_tags",
        sa.Column("dataset_id", TEXT, nullable=False),
        sa.Column("name", TEXT, nullable=False),
        sa.Column("as_of", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["dataset_id"], ["datasets.id"], name="fk_dataset_tags_dataset_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("dataset_id", "name", name="pk_dataset_tags"),
    )
    op.create_table(
        "dataset_versions",
        sa.Column("seq", SERIAL, nullable=False),
        sa.Column("dataset_id", TEXT, nullable=False),
        sa.Column("begun_at", sa.BigInteger(), nullable=False),
        sa.Column("as_of", sa.BigInteger(), nullable=True),
        sa.Column("example_count", sa.BigInteger(), nullable=True),
        sa.ForeignKeyConstraint(
            ["dataset_id"], ["datasets.id"], name="fk_dataset_versions_dataset_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("seq", name="pk_dataset_versions"),
    )
    op.create_index("ix_dataset_versions_dataset_id_as_of", "dataset_versions", ["dataset_id", "as_of"])
    op.create_table(
        "evaluators",
        sa.Column("id", TEXT, nullable=False),
        sa.Column("workspace_id", TEXT, nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("feedback_keys", TEXT, nullable=False),
        sa.Column("metadata", TEXT, nullable=True),
        sa.Column("corrections_dataset_id", TEXT, nullable=True),
        sa.Column("created_by", TEXT, nullable=True),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("updated_at", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["corrections_dataset_id"],
            ["datasets.id"],
            name="fk_evaluators_corrections_dataset_id",
            ondelete="SET NULL",
        ),
        sa.ForeignKeyConstraint(["created_by"], ["users.id"], name="fk_evaluators_created_by", ondelete="SET NULL"),
        sa.ForeignKeyConstraint(
            ["workspace_id"], ["workspaces.id"], name="fk_evaluators_workspace_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_evaluators"),
    )
    op.create_index("ix_evaluators_workspace_id", "evaluators", ["workspace_id"])
    op.create_table(
        "example_files",
        sa.Column("seq", SERIAL, nullable=False),
        sa.Column("dataset_id", TEXT, nullable=False),
        sa.Column("example_id", TEXT, nullable=False),
        sa.Column("digest", TEXT, nullable=False),
        sa.Column("mime_type", TEXT, nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["dataset_id"], ["datasets.id"], name="fk_example_files_dataset_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("seq", name="pk_example_files"),
        sa.UniqueConstraint("example_id", "digest", "dataset_id", name="uq_example_files_example_id_digest_dataset_id"),
    )
    op.create_index("ix_example_files_dataset_id", "example_files", ["dataset_id"])
    op.create_table(
        "examples",
        sa.Column("seq", SERIAL, nullable=False),
        sa.Column("id", TEXT, nullable=False),
        sa.Column("workspace_id", TEXT, nullable=False),
        sa.Column("dataset_id", TEXT, nullable=False),
        sa.Column("version_seq", sa.BigInteger(), nullable=False),
        sa.Column("replaced_at", sa.BigInteger(), nullable=False),
        sa.Column("position", sa.BigInteger(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("source_run_id", TEXT, nullable=True),
        sa.Column("splits", TEXT, nullable=False),
        sa.Column("attachments", TEXT, nullable=True),
        sa.Column("metadata", TEXT, nullable=False),
        sa.Column("outputs", TEXT, nullable=True),
        sa.Column("inputs", TEXT, nullable=False),
        sa.ForeignKeyConstraint(["dataset_id"], ["datasets.id"], name="fk_examples_dataset_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("seq", name="pk_examples"),
        sa.UniqueConstraint("id", "workspace_id", "replaced_at", name="uq_examples_id_workspace_id_replaced_at"),
    )
    op.create_index(
        "ix_examples_dataset_id_position_replaced_at_version_seq",
        "examples",
        ["dataset_id", "position", "replaced_at", "version_seq"],
    )
    op.create_table(
        "feedback_hours",
        sa.Column("project_id", TEXT, nullable=False),
        sa.Column("hour", sa.BigInteger(), nullable=False),
        sa.Column("key", TEXT, nullable=False),
        sa.Column("rule_id", TEXT, nullable=False),
        sa.Column("label", TEXT, nullable=False),
        sa.Column("records", sa.BigInteger(), nullable=False),
        sa.Column("scores", sa.BigInteger(), nullable=False),
        sa.Column("total", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["project_id"], ["projects.id"], name="fk_feedback_hours_project_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("project_id", "hour", "key", "rule_id", "label", name="pk_feedback_hours"),
    )
    op.create_index("ix_feedback_hours_rule_id_hour", "feedback_hours", ["rule_id", "hour"])
    op.create_table(
        "invitations",
        sa.Column("id", TEXT, nullable=False),
        sa.Column("workspace_id", TEXT, nullable=False),
        sa.Column("email", TEXT, nullable=False),
        sa.Column("role", TEXT, nullable=False),
        sa.Column("hash", TEXT, nullable=False),
        sa.Column("created_by", TEXT, nullable=False),
        sa.Column("key_id", TEXT, nullable=True),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("expires_at", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["created_by"], ["users.id"], name="fk_invitations_created_by", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["key_id"], ["api_keys.id"], name="fk_invitations_key_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(
            ["workspace_id"], ["workspaces.id"], name="fk_invitations_workspace_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_invitations"),
        sa.UniqueConstraint("email", "workspace_id", name="uq_invitations_email_workspace_id"),
        sa.UniqueConstraint("hash", name="uq_invitations_hash"),
    )
    op.create_table(
        "issue_scans",
        sa.Column("project_id", TEXT, nullable=False),
        sa.Column("workspace_id", TEXT, nullable=False),
        sa.Column("account_id", TEXT, nullable=False),
        sa.Column("due_at", sa.BigInteger(), nullable=False),
        sa.Column("scanned_at", sa.BigInteger(), nullable=True),
        sa.Column("activity", TEXT, nullable=True),
        sa.Column("traces", sa.BigInteger(), nullable=False),
        sa.Column("failing_traces", sa.BigInteger(), nullable=False),
        sa.Column("unread_keys", TEXT, nullable=False),
        sa.Column("uses_model", sa.Boolean(), nullable=False),
        sa.Column("connection", TEXT, nullable=True),
        sa.Column("spend_limit", sa.BigInteger(), nullable=True),
        sa.Column("names_due_at", sa.BigInteger(), nullable=True),
        sa.Column("naming_problem", TEXT, nullable=True),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_issue_scans_project_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("project_id", name="pk_issue_scans"),
    )
    op.create_index("ix_issue_scans_due_at", "issue_scans", ["due_at"])
    op.create_index("ix_issue_scans_names_due_at", "issue_scans", ["names_due_at"])
    op.create_table(
        "issues",
        sa.Column("id", TEXT, nullable=False),
        sa.Column("workspace_id", TEXT, nullable=False),
        sa.Column("project_id", TEXT, nullable=False),
        sa.Column("key", TEXT, nullable=True),
        sa.Column("basis", TEXT, nullable=False),
        sa.Column("status", TEXT, nullable=False),
        sa.Column("found_severity", sa.Integer(), nullable=False),
        sa.Column("chosen_severity", sa.Integer(), nullable=True),
        sa.Column("share", sa.Double(), nullable=False),
        sa.Column("trend", TEXT, nullable=False),
        sa.Column("other_keys", TEXT, nullable=False),
        sa.Column("is_direction_assumed", sa.Boolean(), nullable=False),
        sa.Column("dataset_id", TEXT, nullable=True),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("updated_at", sa.BigInteger(), nullable=False),
        sa.Column("resolved_at", sa.BigInteger(), nullable=True),
        sa.Column("reopened_at", sa.BigInteger(), nullable=True),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_issues_project_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_issues"),
    )
    op.create_index("ix_issues_project_id", "issues", ["project_id"])
    op.create_table(
        "model_prices",
        sa.Column("id", TEXT, nullable=False),
        sa.Column("workspace_id", TEXT, nullable=False),
        sa.Column("name", TEXT, nullable=False),
        sa.Column("pattern", TEXT, nullable=False),
        sa.Column("provider", TEXT, nullable=True),
        sa.Column("connection_id", TEXT, nullable=True),
        sa.Column("start_time", sa.BigInteger(), nullable=True),
        sa.Column("above_input_tokens", sa.BigInteger(), nullable=True),
        sa.Column("usd_per_token", TEXT, nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["connection_id"], ["connections.id"], name="fk_model_prices_connection_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["workspace_id"], ["workspaces.id"], name="fk_model_prices_workspace_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_model_prices"),
    )
    op.create_index("ix_model_prices_workspace_id", "model_prices", ["workspace_id"])
    op.create_table(
        "prompt_commits",
        sa.Column("prompt_id", TEXT, nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("id", TEXT, nullable=False),
        sa.Column("hash", TEXT, nullable=False),
        sa.Column("parent_hash", TEXT, nullable=True),
        sa.Column("description", TEXT, nullable=True),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("manifest", TEXT, nullable=False),
        sa.ForeignKeyConstraint(["prompt_id"], ["prompts.id"], name="fk_prompt_commits_prompt_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("prompt_id", "number", name="pk_prompt_commits"),
    )
    op.create_table(
        "runs",
        sa.Column("seq", SERIAL, nullable=False),
        sa.Column("id", TEXT, nullable=False),
        sa.Column("workspace_id", TEXT, nullable=False),
        sa.Column("project_id", TEXT, nullable=True),
        sa.Column("trace_id", TEXT, nullable=True),
        sa.Column("parent_run_id", TEXT, nullable=True),
        sa.Column("name", TEXT, nullable=True),
        sa.Column("run_type", TEXT, nullable=True),
        sa.Column("status", TEXT, nullable=False),
        sa.Column("start_time", sa.BigInteger(), nullable=True),
        sa.Column("end_time", sa.BigInteger(), nullable=True),
        sa.Column("first_token_time", sa.BigInteger(), nullable=True),
        sa.Column("ready_at", sa.BigInteger(), nullable=True),
        sa.Column("is_patched", sa.Boolean(), nullable=False),
        sa.Column("sample", sa.Double(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("thread_id", TEXT, nullable=True),
        sa.Column("thread_sample", sa.Double(), nullable=True),
        sa.Column("reference_example_id", TEXT, nullable=True),
        sa.Column("prompt_tokens", sa.BigInteger(), nullable=False),
        sa.Column("completion_tokens", sa.BigInteger(), nullable=False),
        sa.Column("total_tokens", sa.BigInteger(), nullable=False),
        sa.Column("prompt_cost", sa.BigInteger(), nullable=True),
        sa.Column("completion_cost", sa.BigInteger(), nullable=True),
        sa.Column("total_cost", sa.BigInteger(), nullable=True),
        sa.Column("own_usage", TEXT, nullable=True),
        sa.Column("child_usage", TEXT, nullable=True),
        sa.Column("dotted_order", TEXT, nullable=True),
        sa.Column("arrived_at", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_runs_project_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("seq", name="pk_runs"),
        sa.UniqueConstraint("id", "workspace_id", name="uq_runs_id_workspace_id"),
    )
    op.create_index("ix_runs_arrived_at", "runs", ["arrived_at"])
    op.create_index(
        "ix_runs_example",
        "runs",
        ["reference_example_id"],
        sqlite_where=sa.text("reference_example_id IS NOT NULL"),
        postgresql_where=sa.text("reference_example_id IS NOT NULL"),
    )
    op.create_index(
        "ix_runs_failed",
        "runs",
        ["project_id", "start_time"],
        sqlite_where=sa.text("status = 'error'"),
        postgresql_where=sa.text("status = 'error'"),
    )
    op.create_index("ix_runs_project_id_start_time", "runs", ["project_id", "start_time"])
    if op.get_bind().dialect.name == "sqlite":
        is_root = "parent_run_id IS NULL"
        for name, where in (("ix_runs_root", is_root), ("ix_runs_turn", f"{is_root} AND thread_id IS NOT NULL")):
            op.create_index(name, "runs", ["project_id", "start_time"], sqlite_where=sa.text(where))
    op.create_index(
        "ix_runs_result",
        "runs",
        ["project_id", "reference_example_id"],
        sqlite_where=sa.text("reference_example_id IS NOT NULL"),
        postgresql_where=sa.text("reference_example_id IS NOT NULL"),
    )
    op.create_index(
        "ix_runs_thread",
        "runs",
        ["project_id", "thread_id", "start_time"],
        sqlite_where=sa.text("thread_id IS NOT NULL"),
        postgresql_where=sa.text("thread_id IS NOT NULL"),
    )
    op.create_index("ix_runs_trace_id_parent_run_id", "runs", ["trace_id", "parent_run_id"])
    op.create_index(
        "ix_runs_unplaced",
        "runs",
        ["parent_run_id"],
        sqlite_where=sa.text("dotted_order IS NULL"),
        postgresql_where=sa.text("dotted_order IS NULL"),
    )
    op.create_table(
        "trace_hours",
        sa.Column("project_id", TEXT, nullable=False),
        sa.Column("hour", sa.BigInteger(), nullable=False),
        sa.Column("traces", sa.BigInteger(), nullable=False),
        sa.Column("errors", sa.BigInteger(), nullable=False),
        sa.Column("latency_seconds", sa.Double(), nullable=False),
        sa.Column("tokens", sa.Double(), nullable=False),
        sa.Column("cost", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_trace_hours_project_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("project_id", "hour", name="pk_trace_hours"),
    )
    op.create_table(
        "waiting_threads",
        sa.Column("project_id", TEXT, nullable=False),
        sa.Column("thread_id", TEXT, nullable=False),
        sa.Column("active_at", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["project_id"], ["projects.id"], name="fk_waiting_threads_project_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("project_id", "thread_id", name="pk_waiting_threads"),
    )
    op.create_index("ix_waiting_threads_project_id_active_at", "waiting_threads", ["project_id", "active_at"])
    op.create_table(
        "waiting_traces",
        sa.Column("project_id", TEXT, nullable=False),
        sa.Column("trace_id", TEXT, nullable=False),
        sa.Column("due_at", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["project_id"], ["projects.id"], name="fk_waiting_traces_project_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("project_id", "trace_id", name="pk_waiting_traces"),
    )
    op.create_index("ix_waiting_traces_due_at", "waiting_traces", ["due_at"])
    op.create_table(
        "attachments",
        sa.Column("run_seq", SERIAL, nullable=False),
        sa.Column("name", TEXT, nullable=False),
        sa.Column("mime_type", TEXT, nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["run_seq"], ["runs.seq"], name="fk_attachments_run_seq", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("run_seq", "name", name="pk_attachments"),
    )
    op.create_table(
        "audits",
        sa.Column("id", TEXT, nullable=False),
        sa.Column("evaluator_id", TEXT, nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("project_id", TEXT, nullable=False),
        sa.Column("key", TEXT, nullable=False),
        sa.Column("draws", sa.Integer(), nullable=False),
        sa.Column("drawn_at", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["evaluator_id"], ["evaluators.id"], name="fk_audits_evaluator_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["id"], ["review_queues.id"], name="fk_audits_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_audits_project_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_audits"),
        sa.UniqueConstraint(
            "evaluator_id", "version", "project_id", "key", name="uq_audits_evaluator_id_version_project_id_key"
        ),
    )
    op.create_index("ix_audits_project_id", "audits", ["project_id"])
    op.create_table(
        "evaluator_versions",
        sa.Column("evaluator_id", TEXT, nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("name", TEXT, nullable=False),
        sa.Column("definition", TEXT, nullable=False),
        sa.Column("created_by", TEXT, nullable=True),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["created_by"], ["users.id"], name="fk_evaluator_versions_created_by", ondelete="SET NULL"
        ),
        sa.ForeignKeyConstraint(
            ["evaluator_id"], ["evaluators.id"], name="fk_evaluator_versions_evaluator_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("evaluator_id", "version", name="pk_evaluator_versions"),
    )
    op.create_table(
        "extended_runs",
        sa.Column("run_seq", SERIAL, autoincrement=False, nullable=False),
        sa.ForeignKeyConstraint(["run_seq"], ["runs.seq"], name="fk_extended_runs_run_seq", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("run_seq", name="pk_extended_runs"),
    )
    op.create_table(
        "feedback",
        sa.Column("seq", SERIAL, nullable=False),
        sa.Column("id", TEXT, nullable=False),
        sa.Column("workspace_id", TEXT, nullable=False),
        sa.Column("project_id", TEXT, nullable=True),
        sa.Column("run_seq", SERIAL, nullable=True),
        sa.Column("thread_id", TEXT, nullable=True),
        sa.Column("key", TEXT, nullable=False),
        sa.Column("score", sa.Double(), nullable=True),
        sa.Column("label", TEXT, nullable=True),
        sa.Column("is_error", sa.Boolean(), nullable=False),
        sa.Column("is_superseded", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("source_type", TEXT, nullable=False),
        sa.Column("rule_id", TEXT, nullable=True),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("modified_at", sa.BigInteger(), nullable=False),
        sa.Column("hour", sa.BigInteger(), nullable=False),
        sa.Column("value", TEXT, nullable=True),
        sa.Column("comment", TEXT, nullable=True),
        sa.Column("correction", TEXT, nullable=True),
        sa.Column("source", TEXT, nullable=True),
        sa.Column("details", TEXT, nullable=True),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_feedback_project_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["run_seq"], ["runs.seq"], name="fk_feedback_run_seq", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("seq", name="pk_feedback"),
        sa.UniqueConstraint("id", "workspace_id", name="uq_feedback_id_workspace_id"),
    )
    op.create_index("ix_feedback_project_id_key_score_run_seq", "feedback", ["project_id", "key", "score", "run_seq"])
    op.create_index("ix_feedback_run_seq_key", "feedback", ["run_seq", "key"])
    op.create_index(
        "ix_feedback_thread",
        "feedback",
        ["project_id", "thread_id"],
        sqlite_where=sa.text("thread_id IS NOT NULL"),
        postgresql_where=sa.text("thread_id IS NOT NULL"),
    )
    op.create_table(
        "issue_evidence",
        sa.Column("issue_id", TEXT, nullable=False),
        sa.Column("trace_id", TEXT, nullable=False),
        sa.Column("run_seq", SERIAL, nullable=False),
        sa.Column("root_seq", sa.BigInteger(), nullable=False),
        sa.Column("start_time", sa.BigInteger(), nullable=False),
        sa.Column("fit", sa.Double(), nullable=False),
        sa.Column("trait", TEXT, nullable=True),
        sa.Column("title", TEXT, nullable=False),
        sa.Column("text", TEXT, nullable=False),
        sa.ForeignKeyConstraint(["issue_id"], ["issues.id"], name="fk_issue_evidence_issue_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["run_seq"], ["runs.seq"], name="fk_issue_evidence_run_seq", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("issue_id", "trace_id", name="pk_issue_evidence"),
    )
    op.create_index("ix_issue_evidence_issue_id_fit", "issue_evidence", ["issue_id", "fit"])
    op.create_index("ix_issue_evidence_issue_id_start_time", "issue_evidence", ["issue_id", "start_time"])
    op.create_index("ix_issue_evidence_run_seq", "issue_evidence", ["run_seq"])
    op.create_table(
        "issue_names",
        sa.Column("issue_id", TEXT, nullable=False),
        sa.Column("run_seq_0", SERIAL, nullable=True),
        sa.Column("run_seq_1", SERIAL, nullable=True),
        sa.Column("run_seq_2", SERIAL, nullable=True),
        sa.Column("run_seq_3", SERIAL, nullable=True),
        sa.Column("run_seq_4", SERIAL, nullable=True),
        sa.Column("model", TEXT, nullable=False),
        sa.Column("name", TEXT, nullable=False),
        sa.Column("explanation", TEXT, nullable=False),
        sa.ForeignKeyConstraint(["issue_id"], ["issues.id"], name="fk_issue_names_issue_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["run_seq_0"], ["runs.seq"], name="fk_issue_names_run_seq_0", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["run_seq_1"], ["runs.seq"], name="fk_issue_names_run_seq_1", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["run_seq_2"], ["runs.seq"], name="fk_issue_names_run_seq_2", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["run_seq_3"], ["runs.seq"], name="fk_issue_names_run_seq_3", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["run_seq_4"], ["runs.seq"], name="fk_issue_names_run_seq_4", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("issue_id", name="pk_issue_names"),
    )
    op.create_index("ix_issue_names_run_seq_0", "issue_names", ["run_seq_0"])
    op.create_index("ix_issue_names_run_seq_1", "issue_names", ["run_seq_1"])
    op.create_index("ix_issue_names_run_seq_2", "issue_names", ["run_seq_2"])
    op.create_index("ix_issue_names_run_seq_3", "issue_names", ["run_seq_3"])
    op.create_index("ix_issue_names_run_seq_4", "issue_names", ["run_seq_4"])
    op.create_table(
        "payloads",
        sa.Column("seq", SERIAL, autoincrement=False, nullable=False),
        sa.Column("tags", TEXT, nullable=True),
        sa.Column("metadata", TEXT, nullable=True),
        sa.Column("error", TEXT, nullable=True),
        sa.Column("extra", TEXT, nullable=True),
        sa.Column("events", TEXT, nullable=True),
        sa.Column("outputs", TEXT, nullable=True),
        sa.Column("inputs", TEXT, nullable=True),
        sa.Column("serialized", TEXT, nullable=True),
        sa.ForeignKeyConstraint(["seq"], ["runs.seq"], name="fk_payloads_seq", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("seq", name="pk_payloads"),
    )
    op.create_table(
        "review_items",
        sa.Column("seq", SERIAL, nullable=False),
        sa.Column("id", TEXT, nullable=False),
        sa.Column("queue_id", TEXT, nullable=False),
        sa.Column("run_seq", SERIAL, nullable=False),
        sa.Column("is_thread", sa.Boolean(), nullable=False),
        sa.Column("rule_id", TEXT, nullable=True),
        sa.Column("status", TEXT, nullable=False),
        sa.Column("added_at", sa.BigInteger(), nullable=False),
        sa.Column("reserved_until", sa.BigInteger(), nullable=True),
        sa.Column("reviewer_id", TEXT, nullable=True),
        sa.Column("reviewed_at", sa.BigInteger(), nullable=True),
        sa.Column("labels", TEXT, nullable=True),
        sa.Column("note", TEXT, nullable=True),
        sa.ForeignKeyConstraint(
            ["queue_id"], ["review_queues.id"], name="fk_review_items_queue_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["run_seq"], ["runs.seq"], name="fk_review_items_run_seq", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("seq", name="pk_review_items"),
        sa.UniqueConstraint("id", name="uq_review_items_id"),
        sa.UniqueConstraint("run_seq", "queue_id", "is_thread", name="uq_review_items_run_seq_queue_id_is_thread"),
    )
    op.create_index(
        "ix_review_items_queue_id_status_added_at_seq", "review_items", ["queue_id", "status", "added_at", "seq"]
    )
    op.create_table(
        "rules",
        sa.Column("id", TEXT, nullable=False),
        sa.Column("workspace_id", TEXT, nullable=False),
        sa.Column("project_id", TEXT, nullable=True),
        sa.Column("dataset_id", TEXT, nullable=True),
        sa.Column("evaluator_id", TEXT, nullable=True),
        sa.Column("name", TEXT, nullable=False),
        sa.Column("filter", TEXT, nullable=True),
        sa.Column("trace_filter", TEXT, nullable=True),
        sa.Column("tree_filter", TEXT, nullable=True),
        sa.Column("thread_filter", TEXT, nullable=True),
        sa.Column("group_by", TEXT, nullable=True),
        sa.Column("spend_limit", sa.BigInteger(), nullable=True),
        sa.Column("sampling_rate", sa.Double(), nullable=False),
        sa.Column("include_extended_stats", sa.Boolean(), nullable=False),
        sa.Column("add_to_annotation_queue_id", TEXT, nullable=True),
        sa.Column("add_to_dataset_id", TEXT, nullable=True),
        sa.Column("add_to_dataset_prefer_correction", sa.Boolean(), nullable=False),
        sa.Column("webhooks", TEXT, nullable=False),
        sa.Column("webhook_secret", TEXT, nullable=True),
        sa.Column("extend_only", sa.Boolean(), nullable=False),
        sa.Column("extend_evaluator_trace_retention", sa.Boolean(), nullable=False),
        sa.Column("extend_annotation_queue_trace_retention", sa.Boolean(), nullable=False),
        sa.Column("extend_dataset_trace_retention", sa.Boolean(), nullable=False),
        sa.Column("extend_webhook_trace_retention", sa.Boolean(), nullable=False),
        sa.Column("is_enabled", sa.Boolean(), nullable=False),
        sa.Column("disabled_reason", TEXT, nullable=True),
        sa.Column("is_transient", sa.Boolean(), nullable=False),
        sa.Column("active_since", sa.BigInteger(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("updated_at", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["dataset_id"], ["datasets.id"], name="fk_rules_dataset_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["evaluator_id"], ["evaluators.id"], name="fk_rules_evaluator_id"),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_rules_project_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["workspace_id"], ["workspaces.id"], name="fk_rules_workspace_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_rules"),
    )
    op.create_index("ix_rules_dataset_id", "rules", ["dataset_id"])
    op.create_index("ix_rules_evaluator_id", "rules", ["evaluator_id"])
    op.create_index("ix_rules_project_id", "rules", ["project_id"])
    op.create_index("ix_rules_workspace_id", "rules", ["workspace_id"])
    op.create_table(
        "alerts",
        sa.Column("id", TEXT, nullable=False),
        sa.Column("workspace_id", TEXT, nullable=False),
        sa.Column("name", TEXT, nullable=False),
        sa.Column("kind", TEXT, nullable=False),
        sa.Column("project_id", TEXT, nullable=True),
        sa.Column("rule_id", TEXT, nullable=True),
        sa.Column("key", TEXT, nullable=True),
        sa.Column("comparison", TEXT, nullable=False),
        sa.Column("threshold", sa.Double(), nullable=False),
        sa.Column("window_minutes", sa.Integer(), nullable=False),
        sa.Column("min_samples", sa.Integer(), nullable=False),
        sa.Column("channel", TEXT, nullable=True),
        sa.Column("destination", TEXT, nullable=True),
        sa.Column("secret", TEXT, nullable=False),
        sa.Column("is_enabled", sa.Boolean(), nullable=False),
        sa.Column("incidents", TEXT, nullable=False),
        sa.Column("has_data", sa.Boolean(), nullable=False),
        sa.Column("summary", TEXT, nullable=True),
        sa.Column("checked_at", sa.BigInteger(), nullable=True),
        sa.Column("due_at", sa.BigInteger(), nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_alerts_project_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["rule_id"], ["rules.id"], name="fk_alerts_rule_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["workspace_id"], ["workspaces.id"], name="fk_alerts_workspace_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_alerts"),
    )
    op.create_index("ix_alerts_due_at", "alerts", ["due_at"])
    op.create_index("ix_alerts_project_id", "alerts", ["project_id"])
    op.create_index("ix_alerts_rule_id", "alerts", ["rule_id"])
    op.create_index("ix_alerts_workspace_id", "alerts", ["workspace_id"])
    op.create_table(
        "audited_runs",
        sa.Column("run_seq", SERIAL, nullable=False),
        sa.Column("audit_id", TEXT, nullable=False),
        sa.Column("cohort", sa.Integer(), nullable=False),
        sa.Column("verdict", sa.Boolean(), nullable=False),
        sa.Column("is_thread", sa.Boolean(), nullable=False),
        sa.Column("chance", sa.Double(), nullable=True),
        sa.ForeignKeyConstraint(["audit_id"], ["audits.id"], name="fk_audited_runs_audit_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["run_seq"], ["runs.seq"], name="fk_audited_runs_run_seq", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("run_seq", "audit_id", name="pk_audited_runs"),
    )
    op.create_index(
        "ix_audited_runs_audit_id_cohort_verdict_chance", "audited_runs", ["audit_id", "cohort", "verdict", "chance"]
    )
    op.create_table(
        "backfills",
        sa.Column("seq", SERIAL, nullable=False),
        sa.Column("id", TEXT, nullable=False),
        sa.Column("rule_id", TEXT, nullable=False),
        sa.Column("mode", TEXT, nullable=False),
        sa.Column("started_from", sa.BigInteger(), nullable=True),
        sa.Column("started_before", sa.BigInteger(), nullable=True),
        sa.Column("arrived_from", sa.BigInteger(), nullable=True),
        sa.Column("run_ids", TEXT, nullable=True),
        sa.Column("experiment_id", TEXT, nullable=True),
        sa.Column("status", TEXT, nullable=False),
        sa.Column("cursor", TEXT, nullable=True),
        sa.Column("runs", sa.BigInteger(), nullable=False),
        sa.Column("scanned", sa.BigInteger(), nullable=False),
        sa.Column("queued", sa.BigInteger(), nullable=False),
        sa.Column("finished", sa.BigInteger(), nullable=False),
        sa.Column("failed", sa.BigInteger(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("fed_at", sa.BigInteger(), nullable=False),
        sa.Column("ended_at", sa.BigInteger(), nullable=True),
        sa.ForeignKeyConstraint(["rule_id"], ["rules.id"], name="fk_backfills_rule_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("seq", name="pk_backfills"),
        sa.UniqueConstraint("id", name="uq_backfills_id"),
        sqlite_autoincrement=True,
    )
    op.create_index(
        "ix_backfills_open",
        "backfills",
        ["fed_at"],
        sqlite_where=sa.text("ended_at IS NULL"),
        postgresql_where=sa.text("ended_at IS NULL"),
    )
    op.create_index("ix_backfills_rule_id", "backfills", ["rule_id"])
    op.create_table(
        "deliveries",
        sa.Column("seq", SERIAL, nullable=False),
        sa.Column("id", TEXT, nullable=False),
        sa.Column("rule_id", TEXT, nullable=False),
        sa.Column("webhook_id", TEXT, nullable=False),
        sa.Column("status", TEXT, nullable=False),
        sa.Column("runs", sa.Integer(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("is_of_threads", sa.Boolean(), nullable=False),
        sa.Column("due_at", sa.BigInteger(), nullable=True),
        sa.Column("lease", sa.BigInteger(), nullable=True),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("last_error", TEXT, nullable=True),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("filled_at", sa.BigInteger(), nullable=False),
        sa.Column("retry_until", sa.BigInteger(), nullable=False),
        sa.Column("ended_at", sa.BigInteger(), nullable=True),
        sa.ForeignKeyConstraint(["rule_id"], ["rules.id"], name="fk_deliveries_rule_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("seq", name="pk_deliveries"),
    )
    op.create_index("ix_deliveries_ended_at", "deliveries", ["ended_at"])
    op.create_index(
        "ix_deliveries_open",
        "deliveries",
        ["webhook_id", "due_at"],
        sqlite_where=sa.text("due_at IS NOT NULL"),
        postgresql_where=sa.text("due_at IS NOT NULL"),
    )
    op.create_index("ix_deliveries_rule_id_seq", "deliveries", ["rule_id", "seq"])
    op.create_table(
        "jobs",
        sa.Column("seq", SERIAL, nullable=False),
        sa.Column("rule_id", TEXT, nullable=False),
        sa.Column("run_seq", SERIAL, nullable=False),
        sa.Column("generation", sa.BigInteger(), nullable=False),
        sa.Column("chain", TEXT, nullable=True),
        sa.Column("is_bulk", sa.Boolean(), nullable=False),
        sa.Column("backfill_seq", sa.BigInteger(), nullable=True),
        sa.Column("status", TEXT, nullable=False),
        sa.Column("due_at", sa.BigInteger(), nullable=True),
        sa.Column("lease", sa.BigInteger(), nullable=True),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("unanswered", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("ended_at", sa.BigInteger(), nullable=True),
        sa.Column("evaluator_version", sa.Integer(), nullable=True),
        sa.Column("reason", TEXT, nullable=True),
        sa.Column("scores", TEXT, nullable=True),
        sa.Column("log", TEXT, nullable=True),
        sa.Column("actions", TEXT, nullable=True),
        sa.ForeignKeyConstraint(["rule_id"], ["rules.id"], name="fk_jobs_rule_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["run_seq"], ["runs.seq"], name="fk_jobs_run_seq", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("seq", name="pk_jobs"),
        sa.UniqueConstraint("run_seq", "rule_id", "generation", name="uq_jobs_run_seq_rule_id_generation"),
    )
    op.create_index(
        "ix_jobs_open",
        "jobs",
        ["rule_id", "is_bulk", "due_at"],
        sqlite_where=sa.text("due_at IS NOT NULL"),
        postgresql_where=sa.text("due_at IS NOT NULL"),
    )
    op.create_index(
        "ix_jobs_rare",
        "jobs",
        ["rule_id", "status", "seq"],
        sqlite_where=sa.text("status NOT IN ('queued', 'running', 'scored', 'applied')"),
        postgresql_where=sa.text("status NOT IN ('queued', 'running', 'scored', 'applied')"),
    )
    op.create_index("ix_jobs_rule_id_seq", "jobs", ["rule_id", "seq"])
    op.create_table(
        "alert_notices",
        sa.Column("seq", SERIAL, nullable=False),
        sa.Column("id", TEXT, nullable=False),
        sa.Column("alert_id", TEXT, nullable=False),
        sa.Column("event", TEXT, nullable=False),
        sa.Column("subject", TEXT, nullable=False),
        sa.Column("summary", TEXT, nullable=False),
        sa.Column("value", sa.Double(), nullable=True),
        sa.Column("samples", sa.BigInteger(), nullable=True),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("status", TEXT, nullable=True),
        sa.Column("due_at", sa.BigInteger(), nullable=True),
        sa.Column("lease", sa.BigInteger(), nullable=True),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("last_error", TEXT, nullable=True),
        sa.Column("retry_until", sa.BigInteger(), nullable=False),
        sa.Column("ended_at", sa.BigInteger(), nullable=True),
        sa.ForeignKeyConstraint(["alert_id"], ["alerts.id"], name="fk_alert_notices_alert_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("seq", name="pk_alert_notices"),
    )
    op.create_index("ix_alert_notices_alert_id_seq", "alert_notices", ["alert_id", "seq"])
    op.create_index(
        "ix_alert_notices_open",
        "alert_notices",
        ["alert_id", "due_at"],
        sqlite_where=sa.text("due_at IS NOT NULL"),
        postgresql_where=sa.text("due_at IS NOT NULL"),
    )
    op.create_table(
        "delivery_runs",
        sa.Column("delivery_seq", SERIAL, nullable=False),
        sa.Column("run_seq", SERIAL, nullable=False),
        sa.ForeignKeyConstraint(
            ["delivery_seq"], ["deliveries.seq"], name="fk_delivery_runs_delivery_seq", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["run_seq"], ["runs.seq"], name="fk_delivery_runs_run_seq", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("delivery_seq", "run_seq", name="pk_delivery_runs"),
    )
    op.create_index("ix_delivery_runs_run_seq", "delivery_runs", ["run_seq"])
