"""The JSON Schemas that a dataset holds its examples to. Nothing that a schema refers to is ever fetched."""

from collections.abc import Iterator
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import SchemaError, best_match
from jsonschema.protocols import Validator
from jsonschema.validators import validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable

from scorewright.errors import Invalid

Schema = dict[str, Any]


def check(field: str, schema: Schema | None) -> None:
    if not schema:
        return
    try:
        _kind(schema).check_schema(schema)
    except SchemaError as error:
        raise Invalid(f"The {field} schema is not valid at {error.json_path}: {error.message:.200}.") from None
    except RecursionError:
        raise Invalid(f"The {field} schema is nested too deeply.") from None
    for target in _references(schema):
        if not target.startswith("#"):
            raise Invalid(f'The {field} schema refers to "{target:.100}", which is not fetched. Put it under "$defs".')


class Schemas:
    def __init__(self, inputs: Schema | None, outputs: Schema | None) -> None:
        # Without a registry of its own, jsonschema would fetch what a $ref names.
        self._inputs, self._outputs = (
            _kind(schema)(schema, registry=Registry()) if schema else None for schema in (inputs, outputs)
        )

    def check(self, inputs: Any, outputs: Any) -> None:
        """An example need not have outputs."""
        if self._inputs:
            _validate("inputs", self._inputs, inputs)
        if self._outputs and outputs is not None:
            _validate("outputs", self._outputs, outputs)


def _validate(field: str, validator: Validator, value: Any) -> None:
    try:
        error = best_match(validator.iter_errors(value))
    except Unresolvable as missing:
        raise Invalid(f'The dataset\'s {field} schema refers to "{missing.ref:.100}", which is not in it.') from None
    except RecursionError:
        raise Invalid(f"The dataset's {field} schema refers to itself without end.") from None
    if error:
        raise Invalid(f"{field}{error.json_path[1:]:.100} does not fit the dataset's schema: {error.message:.200}.")


def _kind(schema: Schema) -> type[Validator]:
    is_named = isinstance(schema.get("$schema"), str)
    return validator_for(schema, default=Draft202012Validator) if is_named else Draft202012Validator


def _references(node: object) -> Iterator[str]:
    if isinstance(node, dict):
        if isinstance(node.get("$ref"), str):
            yield node["$ref"]
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from _references(child)
