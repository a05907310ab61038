"""Which runs a rule covers, as SQL. Live matching, backfills and explanations all ask here."""

from typing import Any

import sqlalchemy as sa

from scorewright.db import Dialect
from scorewright.db.dialect import Condition
from scorewright.rules.rule import Rule
from scorewright.traces.selection import in_same_trace
from scorewright.traces.tables import feedback, runs


def matches(rule: Rule, dialect: Dialect, *, trace_ids: sa.Select[Any] | None = None) -> list[Condition]:
    """The run has ended, is in the sample and passes the filters."""
    conditions = [runs.c.ready_at.is_not(None), is_in_scope(rule)]
    if rule.sampling_rate < 1:
        conditions.append(is_sampled(rule))
    if rule.waits_for_trace:
        conditions.append(has_ended_root())
    return conditions + rule.selection.conditions(dialect, trace_ids=trace_ids)


def is_in_scope(rule: Rule) -> Condition:
    return runs.c.project_id == rule.project_id


def is_sampled(rule: Rule) -> Condition:
    return runs.c.sample < rule.sampling_rate


def has_ended_root() -> Condition:
    root = runs.alias()
    return in_same_trace(root, root.c.parent_run_id.is_(None), root.c.ready_at.is_not(None))


def is_recent(rule: Rule, dialect: Dialect) -> Condition:
    """The run ended, or got feedback that the rule reads, while the rule was on.

    Without this, any touch of an old run would have every rule score it, and a judge charge for it.
    """
    ended_since = runs.c.ready_at >= rule.active_since
    if rule.feedback_keys == frozenset():
        return ended_since
    given = feedback.alias()
    is_new = [given.c.modified_at >= rule.active_since]
    if rule.feedback_keys is not None:
        is_new.append(dialect.among(given.c.key, rule.feedback_keys))
    if rule.reads_feedback_of_trace:
        other = runs.alias()
        return ended_since | in_same_trace(other, given.c.run_seq == other.c.seq, *is_new)
    return ended_since | sa.exists().where(given.c.run_seq == runs.c.seq, *is_new).correlate(runs)
