import enum
import json
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

from scorewright.scorers.code import replies
from scorewright.scorers.code.worker.results import MAX_TEXT_LENGTH, Unusable, normalise
from scorewright.scorers.contract import Failed, Score, Scored


class Mood(enum.Enum):
    CALM = "calm"


def nested(depth):
    return [nested(depth - 1)] if depth else 0


@pytest.mark.parametrize(
    ("result", "scores"),
    [
        ({"score": 1}, [Score("score", 1)]),
        ({"a": 0, "b": False, "c": None, "comment": "why"}, [Score("a", 0, None, "why"), Score("b", 0, None, "why")]),
        ({"tone": "warm"}, [Score("tone", None, "warm")]),
        ({"key": "k", "score": 2 / 3, "value": {"x": [1]}, "comment": "c"}, [Score("k", 2 / 3, {"x": [1]}, "c")]),
        ({"key": "k", "value": 0, "metadata": {}}, [Score("k", None, 0)]),
        ({"key": "k", "score": "good"}, [Score("k", None, "good")]),
        ([{"key": "a", "score": True}, None, {"b": 2}], [Score("a", 1), Score("b", 2)]),
        ({"results": [{"key": "a", "score": 1}]}, [Score("a", 1)]),
        ({"results": 3}, [Score("results", 3)]),
        (0, [Score("name", 0)]),
        ("", [Score("name", None, "")]),
        (Mood.CALM, [Score("name", None, "calm")]),
        ({"a": np.float32(0.5), "b": np.bool_(True), "c": np.int8(3)}, [Score("a", 0.5), Score("b", 1), Score("c", 3)]),
        ({"a": Decimal("0.25"), "b": Fraction(1, 2)}, [Score("a", 0.25), Score("b", 0.5)]),
        ({"key": "k", "value": np.array([1, 2]), "comment": ["x"]}, [Score("k", None, [1, 2], '["x"]')]),
    ],
)
def test_accepted_results_survive_the_way_to_the_server(result, scores):
    assert replies.outcome(json.dumps({"scores": normalise(result, "name")}).encode()) == Scored(tuple(scores))


@pytest.mark.parametrize("result", [None, {}, [], [None], {"a": None}, {"key": "k", "score": None}, {"results": []}])
def test_empty_results_are_not_applicable(result):
    assert normalise(result, "name") == "The evaluator returned no score."


def test_a_comment_without_a_score_is_the_reason():
    assert normalise({"refund": None, "comment": "No refund was asked for."}, "name") == "No refund was asked for."


@pytest.mark.parametrize(
    ("result", "said"),
    [
        (float("nan"), "nan is not a finite number"),
        ({"a": np.float32("inf")}, "not a finite number"),
        ({"a": Decimal("sNaN")}, "not a finite number"),
        ({"a": 10**400}, "not a finite number"),
        ({"key": "k", "value": [float("nan")]}, "not a finite number"),
        ([{"a": 1}, {"key": "a", "score": 0}], "'a' appears twice"),
        ([1, 2], r"returned \[1, 2\]: 1 in the list has no key. Return"),
        ({"a": {"score": 1}}, "is not a score. Return"),
        (1j, "is not a score"),
        ({"key": "k", "scor": 1}, "'scor' cannot stand beside"),
        ({1: 1}, "a key must be text"),
        ({"k" * 257: 1}, "1 to 256 characters"),
        ({str(index): 1 for index in range(101)}, "the most is 100"),
        ({"key": "k", "value": nested(33)}, "32 levels"),
        ({"key": "k", "value": {1, 2}}, "is not JSON"),
        ({"key": "k", "value": 10**4000}, "4,000 digits"),
        ({"a": "x" * 70_000}, "65,536 characters"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_unusable_results_are_named(result, said):
    with pytest.raises(Unusable, match=said):
        normalise(result, "name")


def test_a_long_comment_is_cut_and_says_so():
    [entry] = normalise({"a": 1, "comment": "x" * 100_000}, "name")
    assert len(entry["comment"]) == MAX_TEXT_LENGTH
    assert entry["comment"].endswith("[truncated from 100,000 characters]")


@pytest.mark.parametrize(
    "line",
    [
        b"",
        b"\xff",
        b"7",
        b'["output"]',
        b"[" * 100_000,
        b'{"scores":[]}',
        b'{"scores":[{"key":"a","score":NaN}]}',
        b'{"scores":[{"key":"a","score":1},{"key":"a","score":1}]}',
        b'{"scores":[{"key":"a","score":1}],"output":{}}',
        b'{"failed":null}',
    ],
    ids=lambda line: repr(line[:60]),
)
def test_a_forged_reply_is_a_failure(line):
    outcome = replies.outcome(line)
    assert (type(outcome), outcome.reason) == (Failed, replies.GARBLED)


def test_surplus_and_unfinished_replies_are_ignored():
    line = b'{"not_applicable":"no"}\n'
    assert len(replies.outcomes(line * 5, 2)) == 2
    assert len(replies.outcomes(line + b'{"sco', 2)) == 1
