import pytest


@pytest.fixture
def composite(ws):
    """Makes a composite from weights by key, in the project "shop" unless told where."""

    def create(key="overall", weights=None, aggregation="avg", status=None, **place):
        parts = [{"key": part, "weight": weight} for part, weight in (weights or {"a": 3, "b": 1}).items()]
        body = {"feedback_key": key, "aggregation_type": aggregation, "formula_parts": parts}
        return ws.post("/feedback/formulas", body | (place or {"session_id": ws.project()}), status=status)

    return create
