"""Evaluators and their definitions on the wire."""

from collections.abc import Mapping, Sequence
from typing import Any

from scorewright import clock
from scorewright.errors import Invalid
from scorewright.evaluators.definitions import Definition
from scorewright.evaluators.store import Evaluator, Version
from scorewright.rules.rule import Rule
from scorewright.scorers.code import CodeDefinition


def to_code(given: Mapping[str, Any], current: CodeDefinition | None = None) -> CodeDefinition:
    """Only the given fields change, and a null puts one back to its default."""
    if given.get("workspace_secrets_keys"):
        raise Invalid(
            "workspace_secrets_keys cannot be used: evaluator code has no network to send a secret to. "
            "Remove it, and call other services from your application or through an LLM judge."
        )
    if given.get("managed_code_evaluator_key"):
        raise Invalid("managed_code_evaluator_key names one of LangSmith's own evaluators. Give code instead.")
    fields = (current.model_dump() if current else {}) | dict(given)
    known = {name: fields[name] for name in CodeDefinition.model_fields if fields.get(name) is not None}
    return CodeDefinition.model_validate(known)


def definition_fields(definition: Definition, evaluator_id: str) -> dict[str, Any]:
    shown = definition.model_dump(exclude={"type"}) | {"evaluator_id": evaluator_id, "evaluator_build_status": "READY"}
    return {"type": definition.type, "code_evaluator": shown}


def evaluator(shown: Evaluator, rules: Sequence[Rule], project_names: Mapping[str, str]) -> dict[str, Any]:
    return {
        "id": shown.id,
        "tenant_id": shown.workspace_id,
        "name": shown.name,
        "version": shown.version,
        "feedback_keys": shown.feedback_keys,
        "metadata": shown.metadata,
        "is_managed": False,
        "created_by": shown.creator_name,
        "created_at": clock.to_datetime(shown.created_at),
        "updated_at": clock.to_datetime(shown.updated_at),
        "run_rules": [
            {"id": rule.id, "session_id": rule.project_id, "session_name": project_names.get(rule.project_id)}
            for rule in rules
        ],
        **definition_fields(shown.definition, shown.id),
    }


def version(shown: Version, evaluator_id: str) -> dict[str, Any]:
    return {
        "version": shown.version,
        "name": shown.name,
        "created_by": shown.creator_name,
        "created_at": clock.to_datetime(shown.created_at),
        **definition_fields(shown.definition, evaluator_id),
    }
