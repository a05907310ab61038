"""Finding runs."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import sqlalchemy as sa

from scorewright import filters
from scorewright.db import Dialect, dialect_of
from scorewright.db.dialect import Condition
from scorewright.errors import Invalid, NotFound
from scorewright.filters import values
from scorewright.settings import MEGABYTE
from scorewright.traces.run import Run
from scorewright.traces.selection import Selection
from scorewright.traces.tables import feedback, payloads, runs

MAX_PAGE_RUNS = 1000
MAX_LOADED_SIZE = 16 * MEGABYTE

_FEW_RUNS = 5000


@dataclass(frozen=True, kw_only=True)
class RunQuery:
    workspace_id: str
    project_ids: Collection[str] | None = None
    run_ids: Collection[str] | None = None
    trace_ids: Collection[str] | None = None
    thread_ids: Collection[str] | None = None
    example_ids: Collection[str] | None = None
    parent_run_id: str | None = None
    run_type: str | None = None
    is_root: bool | None = None
    has_error: bool | None = None
    started_from: int | None = None
    started_before: int | None = None
    text: str | None = None
    selection: Selection = field(default_factory=Selection)

    def during(self, started_from: int | None, started_before: int | None) -> "RunQuery":
        return replace(self, started_from=started_from, started_before=started_before)

    def conditions(self, dialect: Dialect) -> list[Condition]:
        found = [runs.c.workspace_id == self.workspace_id, runs.c.project_id.is_not(None)]
        for column, wanted in (
            (runs.c.project_id, self.project_ids),
            (runs.c.id, self.run_ids),
            (runs.c.trace_id, self.trace_ids),
            (runs.c.thread_id, self.thread_ids),
            (runs.c.reference_example_id, self.example_ids),
        ):
            if wanted is not None:
                # Only plain equality lets an index give the order too.
                found.append(column == next(iter(wanted)) if len(wanted) == 1 else dialect.among(column, wanted))
        if self.parent_run_id:
            parent = runs.alias()
            its_trace = sa.select(parent.c.trace_id).where(
                parent.c.id == self.parent_run_id, parent.c.workspace_id == self.workspace_id
            )
            found += [runs.c.parent_run_id == self.parent_run_id, runs.c.trace_id == its_trace.scalar_subquery()]
        if self.run_type:
            found.append(runs.c.run_type == self.run_type)
        if self.is_root is not None:
            found.append(runs.c.parent_run_id.is_(None) if self.is_root else runs.c.parent_run_id.is_not(None))
        if self.has_error is not None:
            found.append(runs.c.status == "error" if self.has_error else runs.c.status != "error")
        if self.started_from is not None:
            found.append(runs.c.start_time >= self.started_from)
        if self.started_before is not None:
            found.append(runs.c.start_time < self.started_before)
        if self.text:
            found += Selection(filters.Search(values.pattern(self.text))).conditions(dialect)
        return found + self.selection.conditions(dialect)


def page(
    conn: sa.Connection, query: RunQuery, *, limit: int, cursor: str | None = None, oldest_first: bool = False
) -> tuple[list[Run], str | None]:
    """Runs by start time, and the cursor for the next page if there is one. Large runs make a page shorter."""
    rows, cursor = _page(conn, runs.select(), query, min(limit, MAX_PAGE_RUNS), cursor, oldest_first)
    return [Run(*row) for row in rows], cursor


def page_of_seqs(conn: sa.Connection, query: RunQuery, *, cursor: str | None) -> tuple[list[int], str | None]:
    narrow = sa.select(runs.c.seq, runs.c.start_time, runs.c.size)
    rows, cursor = _page(conn, narrow, query, MAX_PAGE_RUNS, cursor, oldest_first=False)
    return [row.seq for row in rows], cursor


def _page(
    conn: sa.Connection,
    columns: sa.Select[*tuple[Any, ...]],
    query: RunQuery,
    limit: int,
    cursor: str | None,
    oldest_first: bool,
) -> tuple[list[Any], str | None]:
    order = (runs.c.start_time, runs.c.seq)
    statement = columns.where(*query.conditions(dialect_of(conn)), *_shortcut(conn, query)).limit(limit + 1)
    if cursor:
        position, last = sa.tuple_(*order), sa.tuple_(*(sa.literal(n, sa.BigInteger) for n in _read_cursor(cursor)))
        statement = statement.where(position > last if oldest_first else position < last)
    found: Sequence[Any] = conn.execute(statement.order_by(*(c if oldest_first else c.desc() for c in order))).all()
    shown = next(by_size(found[:limit]), [])
    return shown, f"{shown[-1].start_time}_{shown[-1].seq}" if len(shown) < len(found) else None


def _shortcut(conn: sa.Connection, query: RunQuery) -> list[Condition]:
    """Walking runs by time finds a common score at once, but reads them all for a rare one. Start from those."""
    dialect, tables = dialect_of(conn), filters.Tables(runs, payloads, feedback)
    if query.selection.filter and query.project_ids:
        for candidates in filters.runs_with_feedback(query.selection.filter, tables, dialect, query.project_ids):
            if len(seqs := conn.scalars(candidates.limit(_FEW_RUNS)).all()) < _FEW_RUNS:
                return [dialect.among(runs.c.seq, [seq for seq in seqs if seq is not None])]
    return []


def get(conn: sa.Connection, workspace_id: str, run_id: str) -> Run:
    """By its id. A trace's id finds its root, whose own id differs in a trace from OpenTelemetry."""
    for query in (
        RunQuery(workspace_id=workspace_id, run_ids=[run_id]),
        RunQuery(workspace_id=workspace_id, trace_ids=[run_id], is_root=True),
    ):
        for run in matching(conn, query):
            return run
    raise NotFound(f"There is no run {run_id}.")


def matching(conn: sa.Connection, query: RunQuery) -> list[Run]:
    """All of them, oldest first. For queries that a trace or a thread keeps small."""
    return sorted(where(conn, *query.conditions(dialect_of(conn))), key=lambda run: (run.start_time, run.seq))


def where(conn: sa.Connection, *conditions: Condition) -> list[Run]:
    return [Run(*row) for row in conn.execute(runs.select().where(*conditions)).all()]


def by_seq(conn: sa.Connection, seqs: Collection[int]) -> dict[int, Run]:
    return {run.seq: run for run in where(conn, dialect_of(conn).among(runs.c.seq, seqs))}


def first_token_times(conn: sa.Connection, workspace_id: str, roots: Sequence[Run]) -> dict[str | None, int | None]:
    """The earliest in each of these runs' traces."""
    traces = RunQuery(workspace_id=workspace_id, trace_ids=[root.trace_id or "" for root in roots])
    query = sa.select(runs.c.trace_id, sa.func.min(runs.c.first_token_time)).group_by(runs.c.trace_id)
    return dict(conn.execute(query.where(*traces.conditions(dialect_of(conn)))).all())


def by_size(found: Iterable[Run]) -> Iterator[list[Run]]:
    """Split runs, in order, into groups whose payloads can be held at once."""
    group: list[Run] = []
    size = 0
    for run in found:
        if group and size + run.size > MAX_LOADED_SIZE:
            yield group
            group, size = [], 0
        group.append(run)
        size += run.size
    if group:
        yield group


def _read_cursor(cursor: str) -> Sequence[int]:
    try:
        start_time, seq = map(int, cursor.split("_"))
        if max(abs(start_time), abs(seq)) < 2**63:
            return start_time, seq
    except ValueError:
        pass
    raise Invalid("The cursor is not one that this server gave out.")
