"""Backfills and re-runs."""

from typing import Any

import sqlalchemy as sa
from pydantic import Field

from scorewright import clock
from scorewright.api.rules import shapes
from scorewright.api.services import Db, Editor, Viewer
from scorewright.api.wire import Body, Id, Reply, StrictBody, Time, router
from scorewright.errors import Invalid
from scorewright.rules import backfills, store
from scorewright.rules.backfills import Backfill, Mode, Scope
from scorewright.rules.rule import Rule

routes = router("Rules", "/runs/rules")


class NewBackfill(StrictBody):
    mode: Mode = "missing"
    start_time: Time | None = None
    end_time: Time | None = None
    run_ids: list[Id] | None = Field(default=None, max_length=10_000)

    def to_scope(self) -> Scope:
        return Scope(mode=self.mode, started_from=self.start_time, started_before=self.end_time, run_ids=self.run_ids)


class Trigger(Body):
    rule_ids: list[Id] | None = None


@routes.post("/{rule_id}/backfills", status_code=202)
def start_backfill(rule_id: Id, db: Db, caller: Editor, body: NewBackfill | None = None) -> Reply:
    rule = db.query(store.get, caller.workspace_id, rule_id)
    return Reply(_shown(db.commit(backfills.start, rule, (body or NewBackfill()).to_scope())), 202)


@routes.post("/{rule_id}/backfills/estimate")
def estimate_backfill(rule_id: Id, db: Db, caller: Viewer, body: NewBackfill | None = None) -> Reply:
    rule = db.query(store.get, caller.workspace_id, rule_id)
    return Reply({"jobs": db.query(backfills.count, rule, (body or NewBackfill()).to_scope())})


@routes.get("/{rule_id}/backfills")
def list_backfills(rule_id: Id, db: Db, caller: Viewer) -> Reply:
    rule = db.query(store.get, caller.workspace_id, rule_id)
    return Reply(list(map(_shown, db.query(backfills.of_rules, [rule.id]))))


@routes.get("/{rule_id}/backfills/{backfill_id}")
def read_backfill(rule_id: Id, backfill_id: Id, db: Db, caller: Viewer) -> Reply:
    rule = db.query(store.get, caller.workspace_id, rule_id)
    return Reply(_shown(db.query(backfills.get, rule, backfill_id)))


@routes.post("/{rule_id}/backfills/{backfill_id}/cancel")
def cancel_backfill(rule_id: Id, backfill_id: Id, db: Db, caller: Editor) -> Reply:
    rule = db.query(store.get, caller.workspace_id, rule_id)
    return Reply(_shown(db.commit(backfills.cancel, rule, backfill_id)))


@routes.post("/{rule_id}/trigger")
def trigger_rule(rule_id: Id, db: Db, caller: Editor) -> Reply:
    """Rules here need no prompting. This scores what the rule has missed since it was attached, as in a pause."""
    rule = db.query(store.get, caller.workspace_id, rule_id)
    return Reply(db.commit(_catch_up, caller.workspace_id, [rule])[0])


@routes.post("/trigger")
def trigger_rules(body: Trigger, db: Db, caller: Editor) -> Reply:
    if not body.rule_ids:
        raise Invalid("Give rule_ids.")
    found = [db.query(store.get, caller.workspace_id, rule_id) for rule_id in body.rule_ids]
    return Reply(db.commit(_catch_up, caller.workspace_id, found))


def _catch_up(conn: sa.Connection, workspace_id: str, found: list[Rule]) -> list[dict[str, Any]]:
    for rule in found:
        backfills.start(conn, rule, Scope(started_from=rule.created_at))
    return shapes.shown(conn, workspace_id, found)


def _shown(backfill: Backfill) -> dict[str, Any]:
    return {
        "id": backfill.id,
        "rule_id": backfill.rule_id,
        "mode": backfill.mode,
        "start_time": clock.to_datetime(backfill.started_from),
        "end_time": clock.to_datetime(backfill.started_before),
        "status": backfill.status,
        "progress": backfill.progress,
        "runs": backfill.runs,
        "runs_scanned": backfill.scanned,
        "jobs": backfill.queued,
        "jobs_finished": backfill.finished,
        "jobs_failed": backfill.failed,
        "created_at": clock.to_datetime(backfill.created_at),
        "ended_at": clock.to_datetime(backfill.ended_at),
    }
