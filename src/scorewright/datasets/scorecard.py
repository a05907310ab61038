"""One experiment's mean for each key, with what is needed to tell whether that mean covers every row."""

from collections import defaultdict
from dataclasses import dataclass

import sqlalchemy as sa

from scorewright.datasets import comparison, experiments
from scorewright.datasets.store import Dataset
from scorewright.db import dialect_of
from scorewright.traces import feedback_configs
from scorewright.traces.tables import feedback, runs


@dataclass(frozen=True, kw_only=True)
class Key:
    key: str
    is_lower_score_better: bool | None
    mean: float | None
    """Over examples, as in a comparison. None if it has only labels or errors."""
    answered: int
    """Rows with feedback that is not an error."""
    errors: int
    is_summary: bool = False
    """It is on the experiment as a whole, and not on its rows."""


@dataclass(frozen=True)
class Scorecard:
    failed_runs: int
    keys: list[Key]


def of(conn: sa.Connection, dataset: Dataset, experiment_id: str) -> Scorecard:
    roots = experiments.roots(dataset.workspace_id, [experiment_id]).conditions(dialect_of(conn))
    is_row = (*roots, runs.c.reference_example_id.is_not(None))
    count = sa.func.count
    counts = (
        sa.select(
            feedback.c.key,
            count(sa.case((~feedback.c.is_error, runs.c.seq)).distinct()),
            count(sa.case((feedback.c.is_error, 1))),
        )
        .join_from(runs, feedback, feedback.c.run_seq == runs.c.seq)
        .where(*is_row)
        .group_by(feedback.c.key)
    )
    # Counted before the scores are read, so that a mean never covers fewer rows than its count says.
    counted = conn.execute(counts).all()
    scores = comparison.scores_by_example(conn, dataset, experiment_id)
    directions = {each.key: each.is_lower_score_better for each in feedback_configs.find(conn, dataset.workspace_id)}
    keys = {
        key: Key(
            key=key,
            is_lower_score_better=directions.get(key),
            mean=comparison.mean(found),
            answered=len(found),
            errors=0,
            is_summary=True,
        )
        for key, found in _summary_scores(conn, experiment_id).items()
    }
    for key, answered, errors in counted:
        keys[key] = Key(
            key=key,
            is_lower_score_better=directions.get(key),
            mean=comparison.mean(scores[key].values()) if key in scores else None,
            answered=answered,
            errors=errors,
        )
    failed = conn.scalar(sa.select(count()).select_from(runs).where(*is_row, runs.c.status == "error"))
    return Scorecard(failed or 0, [keys[key] for key in sorted(keys)])


def _summary_scores(conn: sa.Connection, experiment_id: str) -> dict[str, list[float]]:
    query = sa.select(feedback.c.key, feedback.c.score).where(
        feedback.c.project_id == experiment_id,
        feedback.c.run_seq.is_(None),
        feedback.c.thread_id.is_(None),
        feedback.c.score.is_not(None),
        ~feedback.c.is_error,
    )
    found = defaultdict(list)
    for key, score in conn.execute(query):
        found[key].append(score)
    return found
