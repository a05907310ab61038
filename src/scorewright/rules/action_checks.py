"""Refusing, at save, actions and retention settings that could not be kept or are not the caller's to set."""

import sqlalchemy as sa

from scorewright.datasets import store as datasets
from scorewright.errors import Invalid
from scorewright.review import queues
from scorewright.rules.rule import Rule
from scorewright.traces import retention
from scorewright.workspaces.access import Caller

RETENTION_FLAGS = (
    "extend_evaluator_trace_retention",
    "extend_dataset_trace_retention",
    "extend_webhook_trace_retention",
    "extend_only",
)


def check(conn: sa.Connection, before: Rule | None, rule: Rule) -> None:
    """What has not changed is not checked against the world, so a rule whose dataset has gone can be paused."""
    if rule.evaluator is None and not rule.has_actions:
        raise Invalid(
            "The rule would do nothing. Give it an evaluator (evaluator_id, evaluators or code_evaluators), "
            "add_to_annotation_queue_id, add_to_dataset_id, webhooks or extend_only."
        )
    if rule.is_transient and rule.webhooks:
        raise Invalid("A transient rule cannot have webhooks, since deleting it would drop those not yet delivered.")
    for flag in RETENTION_FLAGS:
        if rule.dataset_id and getattr(rule, flag):
            raise Invalid(f"{flag} is for a rule on a project. An experiment's traces start extended.")
    if rule.add_to_dataset_id and rule.add_to_dataset_id != (before and before.add_to_dataset_id):
        datasets.get(conn, rule.workspace_id, rule.add_to_dataset_id)
    if (queue_id := rule.add_to_annotation_queue_id) and queue_id != (before and before.add_to_annotation_queue_id):
        queues.get(conn, rule.workspace_id, queue_id).refuse_if_audit("a rule that adds runs to it")
    if _opts_out(rule) and not _opts_out(before) and is_retention_locked(conn, rule):
        raise Invalid("extend_evaluator_trace_retention cannot be turned off while the project's tier is extended.")


def check_may_set(caller: Caller, before: Rule | None, rule: Rule) -> None:
    """Only an admin may move a retention setting from its default, or from what it was."""
    flags = (*RETENTION_FLAGS[1:], "extend_annotation_queue_trace_retention")
    is_changed = any(getattr(rule, flag) != getattr(before or Rule, flag) for flag in flags)
    if is_changed or (rule.evaluator and _opts_out(rule) != _opts_out(before)):
        caller.require("admin")


def is_retention_locked(conn: sa.Connection, rule: Rule) -> bool:
    return retention.default_tiers(conn, [rule.resource_id]).get(rule.resource_id) == "extended"


def _opts_out(rule: Rule | None) -> bool:
    return bool(rule and rule.evaluator and rule.project_id and not rule.extend_evaluator_trace_retention)
