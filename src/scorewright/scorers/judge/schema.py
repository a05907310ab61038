"""A judge's feedback fields as JSON Schema, in both directions, and in words."""

import json
from collections.abc import Mapping
from typing import Any

from scorewright.errors import Invalid
from scorewright.scorers.judge.definition import FeedbackField, JudgeDefinition

_COMMENT_KEYS = ("reasoning", "comment", "explanation")


def write_schema(definition: JudgeDefinition) -> dict[str, Any]:
    properties: dict[str, Any] = {}
    # First, because a model that has already given its verdict only justifies it.
    if definition.reasoning:
        properties[definition.reasoning_key] = {"type": "string", "description": definition.reasoning_description}
    for field in definition.feedback:
        shape = _shape(field)
        if definition.allow_not_applicable:
            shape = {"anyOf": [shape, {"type": "null"}]}
        properties[field.key] = {**shape, "description": field.description} if field.description else shape
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def describe(definition: JudgeDefinition) -> str:
    """Local servers use a schema only to constrain decoding, so the model must be told what the fields mean."""
    lines = ["Answer with one JSON object and nothing else. Its fields:"]
    if definition.reasoning:
        lines.append(f"- {_quoted(definition.reasoning_key)} (text): {definition.reasoning_description}")
    for field in definition.feedback:
        lines.append(f"- {_quoted(field.key)} ({expected(field)}){field.description and ': '}{field.description}")
    if definition.allow_not_applicable:
        lines.append("Give null for a verdict that does not apply to this material.")
    return "\n".join(lines)


def expected(field: FeedbackField) -> str:
    choices = ", ".join(map(_quoted, field.labels or map(_plain, field.levels)))
    match field.type:
        case "boolean":
            return "true or false"
        case "text":
            return "text"
        case "list":
            return f"a list of any of {choices}" if choices else "a list of texts"
    if choices:
        return f"one of {choices}"
    bounds = [
        f"{word} {_plain(bound)}" for word, bound in (("from", field.min), ("up to", field.max)) if bound is not None
    ]
    return " ".join(["a whole number" if field.integer else "a number", *bounds])


def read_schema(schema: Any) -> dict[str, Any]:
    """The fields of a `JudgeDefinition` that an imported schema gives. Each top-level property is one feedback."""
    # LangChain also takes a schema wrapped as an OpenAI function or response format.
    for wrapper in ("function", "json_schema", "parameters", "schema"):
        if isinstance(schema, Mapping) and "properties" not in schema and wrapper in schema:
            schema = schema[wrapper]
    if not isinstance(schema, Mapping) or not isinstance(schema.get("properties"), Mapping):
        raise Invalid('The judge needs a schema: a JSON Schema whose "properties" are its feedback keys.')
    fields: dict[str, Any] = {"feedback": [], "reasoning": False, "allow_not_applicable": False}
    for key, declared in schema["properties"].items():
        shape, nullable = _flatten(declared, schema)
        field = _read_field(key, shape)
        if field["type"] == "text" and key.lower() in _COMMENT_KEYS:
            if not fields["reasoning"]:
                fields |= {"reasoning": True, "reasoning_key": key}
                if field["description"]:
                    fields["reasoning_description"] = field["description"]
        else:
            fields["feedback"].append(field)
            fields["allow_not_applicable"] |= nullable
    if not fields["feedback"]:
        raise Invalid("The schema has no property to give as feedback. Add a boolean, a number or an enum.")
    return fields


def _shape(field: FeedbackField) -> dict[str, Any]:
    text = {"type": "string", "enum": list(field.labels)} if field.labels else {"type": "string"}
    match field.type:
        case "boolean":
            return {"type": "boolean"}
        case "list":
            return {"type": "array", "items": text}
        case "continuous":
            shape: dict[str, Any] = {"type": "integer" if field.integer else "number"}
            for name, bound in (("minimum", field.min), ("maximum", field.max)):
                if bound is not None:
                    shape[name] = _plain(bound)
            return {**shape, "enum": list(map(_plain, field.levels))} if field.levels else shape
    return text


def _flatten(shape: Any, root: Mapping[str, Any], depth: int = 0) -> tuple[dict[str, Any], bool]:
    """One property without its local references and its `null` branch, and whether it had that branch."""
    if not isinstance(shape, Mapping) or depth > 4:
        return {}, False
    flat, nullable = dict(shape), False
    if isinstance(reference := flat.pop("$ref", None), str):
        known = root.get("$defs") or root.get("definitions")
        target = known.get(reference.rpartition("/")[2]) if isinstance(known, Mapping) else None
        inner, nullable = _flatten(target, root, depth + 1)
        flat = inner | flat
    branches = flat.get("anyOf") or flat.get("oneOf") or flat.get("allOf")
    if isinstance(branches, list):
        real = [branch for branch in branches if isinstance(branch, Mapping) and branch.get("type") != "null"]
        nullable |= len(real) < len(branches)
        if len(real) == 1:
            flat = _flatten(real[0], root, depth + 1)[0] | flat
        elif real and all("const" in branch for branch in real):
            flat["enum"] = [branch["const"] for branch in real]
            meanings = [f"{branch['const']}: {branch['description']}" for branch in real if branch.get("description")]
            flat["description"] = "\n".join([str(flat.get("description") or ""), *meanings]).strip()
    for name, null in (("type", "null"), ("enum", None)):
        if isinstance(flat.get(name), list):
            nullable |= null in flat[name]
            flat[name] = [item for item in flat[name] if item != null]
    if isinstance(flat.get("type"), list) and len(flat["type"]) == 1:
        flat["type"] = flat["type"][0]
    if flat.get("type") == "array":
        flat["items"] = _flatten(flat.get("items"), root, depth + 1)[0]
    return flat, nullable


def _read_field(key: str, shape: Mapping[str, Any]) -> dict[str, Any]:
    field = {"key": key, "description": shape.get("description") or ""}
    kind, choices = shape.get("type"), shape["enum"] if isinstance(shape.get("enum"), list) else []
    if kind == "boolean":
        return field | {"type": "boolean"}
    if choices and all(isinstance(choice, str) for choice in choices):
        return field | {"type": "categorical", "labels": choices}
    if kind in ("number", "integer") or (choices and kind is None):
        limits = {"min": shape.get("minimum"), "max": shape.get("maximum"), "levels": choices}
        return field | {"type": "continuous", "integer": kind == "integer", **limits}
    if kind == "string":
        return field | {"type": "text"}
    if kind == "array" and (shape["items"].get("type") == "string" or shape["items"].get("enum")):
        return field | {"type": "list", "labels": shape["items"].get("enum") or ()}
    raise Invalid(
        f'The schema\'s property "{key}" cannot be feedback. '
        "Each must be a boolean, a number, a string, an enum or a list of strings."
    )


def _plain(number: float) -> float:
    return int(number) if number.is_integer() else number


def _quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
