"""Reading jobs as a rule's log."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from scorewright.rules.jobs import Status
from scorewright.rules.tables import jobs
from scorewright.traces.tables import runs


@dataclass(frozen=True)
class Entry:
    seq: int
    rule_id: str
    generation: int
    status: Status
    due_at: int | None
    attempts: int
    created_at: int
    ended_at: int | None
    evaluator_version: int | None
    reason: str | None
    scores: list[dict[str, Any]] | None
    log: dict[str, Any] | None
    actions: dict[str, dict[str, Any]] | None
    run_id: str
    run_name: str
    trace_id: str
    thread_id: str | None


_RUN_COLUMNS = {
    "run_id": runs.c.id,
    "run_name": runs.c.name,
    "trace_id": runs.c.trace_id,
    "thread_id": runs.c.thread_id,
}


def find(
    conn: sa.Connection,
    rule_id: str,
    *,
    statuses: Collection[Status] = (),
    run_seq: int | None = None,
    ended_from: int | None = None,
    ended_before: int | None = None,
    before_seq: int | None = None,
    limit: int,
    offset: int = 0,
) -> list[Entry]:
    """Newest first. With neither statuses nor a run, the jobs that have ended."""
    columns = (_RUN_COLUMNS[name] if name in _RUN_COLUMNS else jobs.c[name] for name in Entry.__annotations__)
    query = sa.select(*columns).join_from(jobs, runs).where(jobs.c.rule_id == rule_id)
    if statuses:
        query = query.where(jobs.c.status.in_(statuses))
    elif run_seq is None:
        query = query.where(jobs.c.ended_at.is_not(None))
    if run_seq is not None:
        query = query.where(jobs.c.run_seq == run_seq)
    if ended_from is not None:
        query = query.where(jobs.c.ended_at >= ended_from)
    if ended_before is not None:
        query = query.where(jobs.c.ended_at < ended_before)
    if before_seq is not None:
        query = query.where(jobs.c.seq < before_seq)
    return [Entry(*row) for row in conn.execute(query.order_by(jobs.c.seq.desc()).limit(limit).offset(offset))]
