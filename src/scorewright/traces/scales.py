"""Reading a score: its key's range, which end of that is good, and a person's correction."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from scorewright import jsontext
from scorewright.traces import feedback_configs

REVIEW_SUFFIX = ".review"
"""A reviewer's label for a key is stored under that key with this ending."""

_GOOD_SHARE, _BAD_SHARE = 0.7, 0.3


@dataclass(frozen=True)
class Scale:
    """From 0 to 1 unless configured. A key with no direction gets no colour, since a guess could mislead."""

    low: float = 0
    high: float = 1
    is_lower_better: bool | None = None
    labels: Mapping[str, float] = field(default_factory=dict)
    """The score that each category stands for."""

    @property
    def middle(self) -> float:
        return self.low / 2 + self.high / 2

    def tone(self, score: object) -> str:
        if self.is_lower_better is None or not isinstance(score, int | float):
            return "neutral"
        if not self.low <= score <= self.high or self.low == self.high:
            return "neutral"
        share = (self.high - score if self.is_lower_better else score - self.low) / (self.high - self.low)
        return "good" if share >= _GOOD_SHARE else "bad" if share <= _BAD_SHARE else "warn"

    def fails(self, score: float) -> bool:
        """Whether it is in the worse half."""
        return score > self.middle if self.is_lower_better else score < self.middle

    def worse_half(self, key: str) -> str:
        """A filter."""
        operator = "gt" if self.is_lower_better else "lt"
        return f"and(eq(feedback_key, {jsontext.dumps(key).decode()}), {operator}(feedback_score, {self.middle:g}))"


def scales(conn: sa.Connection, workspace_id: str, keys: Collection[str]) -> defaultdict[str, Scale]:
    found = defaultdict[str, Scale](Scale)
    asked = {key: key.removesuffix(REVIEW_SUFFIX) for key in keys}
    for stored in feedback_configs.find(conn, workspace_id, keys={*keys, *asked.values()}) if keys else ():
        config, categories = stored.config, stored.config.get("categories") or ()
        values = [category["value"] for category in categories] or [0, 1]
        low, high = config.get("min", min(values)), config.get("max", max(values))
        labels = {category["label"]: category["value"] for category in categories if category.get("label")}
        found[stored.key] = Scale(low, high, stored.is_lower_score_better, labels)
    for key, question in asked.items():
        found.setdefault(key, found.get(question, Scale()))
    return found


def corrected(correction: object) -> Any:
    """The score or label that a correction gives, if it gives one."""
    if not isinstance(correction, dict):
        return None
    return correction.get("value") if correction.get("score") is None else correction["score"]
