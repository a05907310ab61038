"""Two experiments side by side. Pairing by example takes out how hard each example is, which narrows the interval."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist
from typing import Literal

import sqlalchemy as sa

from scorewright.datasets import experiments
from scorewright.datasets.store import Dataset
from scorewright.db import dialect_of
from scorewright.traces import feedback_configs, key_names
from scorewright.traces.tables import feedback, runs

_CONFIDENCE = 0.95
_MAX_EXACT_DEGREES = 1000


@dataclass(frozen=True)
class Pair:
    example_id: str
    baseline: float
    candidate: float
    difference: float


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """Of one feedback key. The means are over the examples that have a score in both experiments."""

    key: str
    is_lower_score_better: bool
    pairs: int
    only_in_baseline: int
    only_in_candidate: int
    baseline_mean: float | None
    candidate_mean: float | None
    difference: float | None
    """The candidate's mean less the baseline's."""
    interval: tuple[float, float] | None
    verdict: Literal["better", "worse", "unclear"]
    better_count: int
    worse_count: int
    worse: list[Pair]
    """The largest loss first."""


def compare(
    conn: sa.Connection, dataset: Dataset, baseline_id: str, candidate_id: str, *, max_worse: int | None = None
) -> list[Comparison]:
    baseline, candidate = (scores_by_example(conn, dataset, each) for each in (baseline_id, candidate_id))
    keys = sorted(baseline.keys() | candidate.keys())
    configs = feedback_configs.find(conn, dataset.workspace_id, keys=keys)
    given = {config.key: config.is_lower_score_better for config in configs if config.is_lower_score_better is not None}
    low_is_good = {key for key in keys if given.get(key, key_names.suggests_lower_is_better(key))}
    return [_compare(key, baseline.get(key, {}), candidate.get(key, {}), key in low_is_good, max_worse) for key in keys]


def scores_by_example(conn: sa.Connection, dataset: Dataset, experiment_id: str) -> dict[str, dict[str, float]]:
    """By key and example. A run with two scores for a key counts once among the repetitions."""
    experiments.get(conn, dataset, experiment_id)
    is_row = experiments.roots(dataset.workspace_id, [experiment_id]).conditions(dialect_of(conn))
    query = (
        sa.select(feedback.c.key, runs.c.reference_example_id, runs.c.seq, feedback.c.score)
        .join_from(runs, feedback, feedback.c.run_seq == runs.c.seq)
        .where(*is_row, runs.c.reference_example_id.is_not(None), feedback.c.score.is_not(None), ~feedback.c.is_error)
    )
    by_run = defaultdict(list)
    for key, example_id, seq, score in conn.execute(query):
        by_run[key, example_id, seq].append(score)
    by_key: defaultdict[str, defaultdict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for (key, example_id, _), scores in by_run.items():
        by_key[key][example_id].append(mean(scores))
    return {key: {each: mean(scores) for each, scores in rows.items()} for key, rows in by_key.items()}


def _compare(
    key: str, baseline: Mapping[str, float], candidate: Mapping[str, float], is_low_good: bool, max_worse: int | None
) -> Comparison:
    pairs = [_pair(each, baseline[each], candidate[each]) for each in sorted(baseline.keys() & candidate.keys())]
    differences = [pair.difference for pair in pairs]
    good = -1 if is_low_good else 1
    worse = sorted((pair for pair in pairs if good * pair.difference < 0), key=lambda pair: good * pair.difference)
    interval = _interval(differences)
    least, most = sorted(good * end for end in interval or (0, 0))
    return Comparison(
        key=key,
        is_lower_score_better=is_low_good,
        pairs=len(pairs),
        only_in_baseline=len(baseline) - len(pairs),
        only_in_candidate=len(candidate) - len(pairs),
        baseline_mean=mean([pair.baseline for pair in pairs]) if pairs else None,
        candidate_mean=mean([pair.candidate for pair in pairs]) if pairs else None,
        difference=mean(differences) if pairs else None,
        interval=interval,
        verdict="better" if least > 0 else "worse" if most < 0 else "unclear",
        better_count=sum(good * each > 0 for each in differences),
        worse_count=len(worse),
        worse=worse[:max_worse],
    )


def _pair(example_id: str, baseline: float, candidate: float) -> Pair:
    # Means of repetitions can differ in their last bit alone.
    is_tie = math.isclose(baseline, candidate, rel_tol=1e-12)
    return Pair(example_id, baseline, candidate, 0.0 if is_tie else candidate - baseline)


def mean(values: Collection[float]) -> float:
    # Dividing first keeps the sum of the largest floats finite.
    return sum(value / len(values) for value in values) if len(set(values)) > 1 else next(iter(values))


def _interval(differences: Collection[float]) -> tuple[float, float] | None:
    """Student's interval for the mean."""
    count = len(differences)
    if count < 2:
        return None
    centre = mean(differences)
    spread = math.hypot(*(each - centre for each in differences))
    margin = t_quantile(count - 1) * spread / math.sqrt(count * (count - 1))
    return (centre - margin, centre + margin) if math.isfinite(margin) else None


@lru_cache(maxsize=256)
def t_quantile(degrees: int) -> float:
    """The t that 95% of Student's distribution lies within."""
    if degrees > _MAX_EXACT_DEGREES:
        z = NormalDist().inv_cdf((1 + _CONFIDENCE) / 2)
        return z + (z**3 + z) / (4 * degrees)
    low, high = 0.0, math.pi / 2
    for _ in range(50):
        angle = (low + high) / 2
        low, high = (angle, high) if _share_within(angle, degrees) < _CONFIDENCE else (low, angle)
    return math.sqrt(degrees) * math.tan(low)


def _share_within(angle: float, degrees: int) -> float:
    """With t = sqrt(degrees) * tan(angle), the probability is a finite series in the angle's cosine."""
    is_odd = degrees % 2
    series, term = 0.0, math.cos(angle) if is_odd else 1.0
    for power in range(is_odd, degrees - 1, 2):
        series += term
        term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
    return (angle + math.sin(angle) * series) * 2 / math.pi if is_odd else math.sin(angle) * series
