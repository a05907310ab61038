import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scorewright.errors import Invalid
from scorewright.scorers.prompts.steps import Each, Missing, Where, follow, parse, spell

quick = settings(derandomize=True, max_examples=150, deadline=None, database=None)
steps = st.lists(
    st.text(max_size=6) | st.integers(-99, 99) | st.just(Each()) | st.builds(Where, st.just("a"), st.text(max_size=4)),
    max_size=5,
)
documents = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", "0", "child_runs"]), inner),
    max_leaves=8,
)


@quick
@given(steps)
def test_a_spelled_path_reads_back(rest):
    assert parse(spell(["root", *rest])) == ("root", *rest)


@quick
@given(st.lists(st.sampled_from([*".[]*\"'\\=-a0 ", ".a", "[0]", "[*]", "[a=0]"]), max_size=8), documents)
def test_any_text_is_refused_with_its_place_or_can_be_followed(pieces, document):
    try:
        path = parse("a" + "".join(pieces))
    except Invalid as error:
        assert "at column" in str(error)
    else:
        found = follow({"a": document}, path)
        assert not isinstance(found, Missing) or found.reason.endswith((".", "?"))


@pytest.mark.parametrize(("text", "column"), [("outputs..a", 8), ("outputs[", 8), ("a.b[1:2]", 4), ("", 1)])
def test_a_bad_path_names_its_column(text, column):
    with pytest.raises(Invalid, match=f"column {column}\\."):
        parse(text)
