import pytest

from scorewright.datasets import schemas
from scorewright.datasets.schemas import Schemas
from scorewright.errors import Invalid

BACKTRACKS = "^(a+)+$"
NEAR_MISS = "a" * 200 + "!"
DOUBLING = {
    "$ref": "#/$defs/0",
    "$defs": {str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(40)} | {"40": {}},
}


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"properties": {"q": {"pattern": BACKTRACKS}}}, {"q": "aa"}, {"q": NEAR_MISS}),
        ({"properties": {"q": {"pattern": "é"}}}, {"q": "\ud800 café"}, {"q": "cafe"}),
        ({"propertyNames": {"pattern": BACKTRACKS}}, {"aa": 1}, {NEAR_MISS: 1}),
        ({"patternProperties": {BACKTRACKS: {"type": "string"}}}, {NEAR_MISS: 1}, {"aa": 1}),
        ({"patternProperties": {BACKTRACKS: {}}, "additionalProperties": False}, {"aa": 1}, {NEAR_MISS: 1}),
        (
            {
                "$schema": "http://json-schema.org/draft-07/schema#",
                "pattern": BACKTRACKS,
                "properties": {"q": {"$ref": "#"}},
            },
            {"q": "aa"},
            {"q": NEAR_MISS},
        ),
        ({"uniqueItems": True}, [1, True, *({"n": n} for n in range(20_000))], [{"n": 1}, {"n": 1.0}]),
    ],
)
def test_what_would_take_without_end_is_answered(schema, good, bad):
    schemas.check("inputs", schema)
    Schemas(schema, None).check(good, None)
    with pytest.raises(Invalid, match="does not fit"):
        Schemas(schema, None).check(bad, None)


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"pattern": "(?=a)"}, "look-around"),
        ({"patternProperties": {"(": {}}}, "cannot use the pattern"),
        ({"patternProperties": {"a": {}}, "unevaluatedProperties": False}, "cannot have both"),
        ({"items": {"$schema": "http://json-schema.org/draft-07/schema#"}}, "only at its top"),
        ({"$schema": "http://[x"}, "not valid"),
        ({"description": "x" * schemas.MAX_BYTES}, "larger than"),
    ],
)
def test_a_schema_that_cannot_be_bounded_is_refused(schema, cause):
    with pytest.raises(Invalid, match=cause):
        schemas.check("inputs", schema)


@pytest.mark.parametrize(
    ("schema", "cause"), [(DOUBLING, "ran out of time"), ({"$ref": "#/title", "title": "x"}, "could not be applied")]
)
def test_a_schema_that_cannot_be_applied_fails_a_write_or_a_job_with_the_cause(ws, schema, cause):
    dataset_id = ws.post("/datasets", {"name": "strict", "inputs_schema_definition": schema})["id"]
    assert cause in ws.post("/examples", {"dataset_id": dataset_id, "inputs": {}}, status=422)["detail"]
    body = {"display_name": "keep", "session_id": ws.project(), "sampling_rate": 1, "add_to_dataset_id": dataset_id}
    rule = ws.post("/runs/rules", body)
    ws.add_run()
    ws.settle()
    assert cause in str(ws.get(f"/runs/rules/{rule['id']}/logs"))
