"""Statistics over any set of runs."""

from collections.abc import Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from scorewright import clock
from scorewright.db import dialect_of
from scorewright.traces import ancestry, feedback_stats, usage
from scorewright.traces.queries import RunQuery
from scorewright.traces.run import Run
from scorewright.traces.selection import Selection
from scorewright.traces.tables import feedback, runs


def of_query(conn: sa.Connection, query: RunQuery) -> dict[str, Any]:
    conditions = query.conditions(dialect_of(conn))
    rows = conn.execution_options(yield_per=2000).execute(runs.select().where(*conditions))
    summary = of_runs(Run(*row) for row in rows)
    on_these_runs = feedback.c.run_seq.in_(sa.select(runs.c.seq).where(*conditions))
    return summary | {"feedback_stats": feedback_stats.where(conn, on_these_runs)}


def of_project(
    conn: sa.Connection, workspace_id: str, project_id: str, started_from: int | None = None, filter: str | None = None
) -> dict[str, Any]:
    """Counts and latencies are of the whole traces whose roots match. Feedback is that on any of their runs."""
    selection = Selection.parse(filter)
    traces = RunQuery(workspace_id=workspace_id, project_ids=[project_id], is_root=True, selection=selection)
    conditions = traces.during(started_from, None).conditions(dialect_of(conn))
    rows = conn.execution_options(yield_per=2000).execute(runs.select().where(*conditions))
    in_project = feedback.c.project_id == project_id
    on_project = feedback.c.run_seq.is_(None) & feedback.c.thread_id.is_(None)
    on_traces = ~on_project
    if filter or started_from is not None:
        member = runs.alias()
        in_traces = member.c.trace_id.in_(sa.select(runs.c.trace_id).where(*conditions))
        on_traces = feedback.c.run_seq.in_(sa.select(member.c.seq).where(in_traces))
    return of_runs(Run(*row) for row in rows) | {
        "feedback_stats": feedback_stats.where(conn, in_project, on_traces),
        "session_feedback_stats": feedback_stats.where(conn, in_project, on_project),
    }


def of_runs(found: Iterable[Run]) -> dict[str, Any]:
    starts, ends, latencies, first_tokens, tokens = [], [], [], [], []
    errors = 0
    used = _UsedOnce()
    for run in found:
        start = run.start_time or 0
        starts.append(start)
        tokens.append(run.total_tokens)
        errors += run.status == "error"
        used.add(run)
        if run.end_time is not None:
            ends.append(run.end_time)
            latencies.append((run.end_time - start) / clock.SECOND)
        if run.first_token_time is not None:
            first_tokens.append((run.first_token_time - start) / clock.SECOND)
    for each in (latencies, first_tokens, tokens):
        each.sort()
    return {
        "run_count": len(starts),
        "error_count": errors,
        "error_rate": errors / len(starts) if starts else None,
        "streaming_rate": min(len(first_tokens) / len(ends), 1) if ends else None,
        "first_run_start_time": clock.to_datetime(min(starts, default=None)),
        "last_run_start_time": clock.to_datetime(max(starts, default=None)),
        "last_run_end_time": clock.to_datetime(max(ends, default=None)),
        "latency_p50": _quantile(latencies, 0.5),
        "latency_p99": _quantile(latencies, 0.99),
        "first_token_p50": _quantile(first_tokens, 0.5),
        "first_token_p99": _quantile(first_tokens, 0.99),
        "median_tokens": round(_quantile(tokens, 0.5) or 0),
        **usage.fields(used.total()),
    }


class _UsedOnce:
    """Sums usage, leaving out each run whose ancestor is in the set too, since that one includes it."""

    def __init__(self) -> None:
        self._of_roots: dict[str, int] = {}
        self._parents: set[str] = set()
        self._others: list[Run] = []

    def add(self, run: Run) -> None:
        if run.child_usage:
            self._parents.add(run.id)
        if run.parent_run_id is None:
            self._of_roots = usage.add([self._of_roots, usage.total(run)])
        elif (run.own_usage or run.child_usage) and run.parent_run_id not in self._parents:
            self._others.append(run)

    def total(self) -> dict[str, int]:
        topmost = (run for run in self._others if self._parents.isdisjoint(ancestry.ancestor_ids(run)))
        return usage.add([self._of_roots, usage.add(map(usage.total, topmost))])


def _quantile(ordered: Sequence[float], share: float) -> float | None:
    if not ordered:
        return None
    index, fraction = divmod((len(ordered) - 1) * share, 1)
    low, high = ordered[int(index)], ordered[min(int(index) + 1, len(ordered) - 1)]
    return low + (high - low) * fraction
