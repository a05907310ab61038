"""What a webhook is sent, in LangSmith's shape, from the runs as they are when it is sent."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from scorewright import clock, jsontext
from scorewright.rules.deliveries import Delivery
from scorewright.traces import documents, queries, threads
from scorewright.traces.documents import Include
from scorewright.traces.queries import RunQuery
from scorewright.traces.run import Run


def build(conn: sa.Connection, delivery: Delivery, found: Sequence[Run]) -> bytes:
    body: dict[str, Any] = {
        "rule_id": delivery.rule_id,
        "start_time": clock.to_datetime(delivery.created_at),
        "end_time": clock.to_datetime(delivery.filled_at),
    }
    if delivery.is_of_threads:
        project = RunQuery(workspace_id=found[0].workspace_id, project_ids=[found[0].project_id or ""])
        turns = threads.turns(conn, project, list({last.thread_id or "" for last in found}))
        body["threads"] = [_thread(conn, last, turns.get(last.thread_id or "", ())) for last in found]
    else:
        body["runs"] = documents.build(conn, found, Include(stats=True))
    return jsontext.dumps(body)


def _thread(conn: sa.Connection, last: Run, turns: Sequence[Run]) -> dict[str, Any]:
    """As it stood when it went idle. One too large to hold loses its oldest turns, and says how many."""
    covered = threads.up_to(last, turns)
    kept = next(queries.by_size(reversed(covered)))[::-1]
    thread = {
        "thread_id": last.thread_id,
        "session_id": last.project_id,
        "runs": documents.build(conn, kept, Include()),
    }
    return thread | ({"omitted_runs": len(covered) - len(kept)} if len(kept) < len(covered) else {})
