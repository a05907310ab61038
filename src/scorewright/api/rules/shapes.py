"""Rules on the wire."""

from collections.abc import Sequence
from typing import Annotated, Any

import sqlalchemy as sa
from pydantic import BaseModel, Field, model_validator

from scorewright import clock
from scorewright.api.wire import Id, Time
from scorewright.errors import did_you_mean
from scorewright.rules import backfills
from scorewright.rules.backfills import Backfill
from scorewright.rules.rule import Rule
from scorewright.traces import projects

Rate = Annotated[float, Field(ge=0, le=1)]

_FIELD_NAMES = {"display_name": "name", "session_id": "project_id", "transient": "is_transient"}
_CLEARABLE = ("filter", "trace_filter", "tree_filter")
# Terraform and scripts send back what they read, so what only the server sets is passed over.
_IGNORED = {
    *("id", "tenant_id", "created_at", "updated_at", "session_name", "dataset_name", "disabled_reason"),
    *("evaluator_name", "evaluator_type", "evaluator_version", "is_managed_evaluator", "is_tracing_disabled"),
    *("backfill_id", "backfill_status", "backfill_progress", "backfill_completed_at", "backfill_error"),
    "extend_evaluator_trace_retention",
}


class RuleChanges(BaseModel):
    display_name: str | None = None
    session_id: Id | None = None
    evaluator_id: Id | None = None
    code_evaluators: Annotated[list[dict[str, Any]], Field(max_length=1)] | None = None
    filter: str | None = None
    trace_filter: str | None = None
    tree_filter: str | None = None
    sampling_rate: Rate | None = None
    include_extended_stats: bool | None = None
    is_enabled: bool | None = None
    backfill_from: Time | None = None
    transient: bool | None = None

    @model_validator(mode="before")
    @classmethod
    def _refuse_what_would_not_happen(cls, data: Any) -> Any:
        for name, value in data.items() if isinstance(data, dict) else ():
            if value and name not in cls.model_fields and name not in _IGNORED:
                raise ValueError(f'Rules here have no "{name[:60]}".{did_you_mean(name, cls.model_fields)}')
        return data

    def settings(self) -> dict[str, Any]:
        """The given fields, under `Rule`'s names."""
        given = {name: getattr(self, name) for name in self.model_fields_set - {"code_evaluators", "backfill_from"}}
        return {_FIELD_NAMES.get(k, k): v for k, v in given.items() if v is not None or k in _CLEARABLE}


class NewRule(RuleChanges):
    display_name: str
    session_id: Id
    sampling_rate: Rate = 1


def shown(conn: sa.Connection, workspace_id: str, found: Sequence[Rule]) -> list[dict[str, Any]]:
    names = projects.names(conn, workspace_id, {rule.project_id for rule in found})
    latest = {each.rule_id: each for each in reversed(backfills.of_rules(conn, [rule.id for rule in found]))}
    return [_rule(rule, names.get(rule.project_id), latest.get(rule.id)) for rule in found]


def to_v2(rule: dict[str, Any]) -> dict[str, Any]:
    renamed = {name.replace("session_", "project_"): value for name, value in rule.items()}
    code = [each | {"language": each["language"].upper()} for each in rule["code_evaluators"] or ()]
    return renamed | {"code_evaluators": code or None}


def _rule(rule: Rule, project_name: str | None, backfill: Backfill | None) -> dict[str, Any]:
    definition = rule.evaluator.definition
    return {
        "id": rule.id,
        "tenant_id": rule.workspace_id,
        "display_name": rule.name,
        "session_id": rule.project_id,
        "session_name": project_name,
        "evaluator_id": rule.evaluator_id,
        "evaluator_name": rule.evaluator.name,
        "evaluator_type": definition.type,
        "evaluator_version": rule.evaluator_version,
        "code_evaluators": [definition.model_dump(include={"code", "language", "require_attachments"})],
        "filter": rule.filter,
        "trace_filter": rule.trace_filter,
        "tree_filter": rule.tree_filter,
        "sampling_rate": rule.sampling_rate,
        "include_extended_stats": rule.include_extended_stats,
        "is_enabled": rule.is_enabled,
        "transient": rule.is_transient,
        "created_at": clock.to_datetime(rule.created_at),
        "updated_at": clock.to_datetime(rule.updated_at),
        "backfill_id": backfill and backfill.id,
        "backfill_from": backfill and clock.to_datetime(backfill.started_from),
        "backfill_status": backfill and backfill.status,
        "backfill_progress": backfill and backfill.progress,
        "backfill_completed_at": backfill and clock.to_datetime(backfill.ended_at),
        "webhooks": None,
        "is_managed_evaluator": False,
        "is_tracing_disabled": True,
        "extend_only": False,
        "use_corrections_dataset": False,
        "add_to_dataset_prefer_correction": False,
    }
