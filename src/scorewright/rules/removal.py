"""Detaching rules, and deleting the evaluators that they hold on to. Scores already given stay."""

import sqlalchemy as sa

from scorewright import clock
from scorewright.db import Database
from scorewright.errors import Conflict
from scorewright.evaluators import store as evaluators
from scorewright.rules import store
from scorewright.rules.tables import jobs, rules


def detach(db: Database, workspace_id: str, rule_id: str) -> None:
    db.query(store.get, workspace_id, rule_id)
    paused = rules.update().where(rules.c.id == rule_id).values(is_enabled=False, updated_at=clock.now())
    db.commit(sa.Connection.execute, paused)
    db.delete_in_steps(jobs.c.seq, jobs.c.rule_id == rule_id)
    db.commit(sa.Connection.execute, rules.delete().where(rules.c.id == rule_id))


def delete_evaluator(db: Database, workspace_id: str, evaluator_id: str, *, detach_rules: bool = False) -> None:
    if detach_rules:
        for rule in db.query(store.find, workspace_id, evaluator_ids=[evaluator_id]):
            detach(db, workspace_id, rule.id)
    db.commit(_delete_unattached, workspace_id, evaluator_id)


def _delete_unattached(conn: sa.Connection, workspace_id: str, evaluator_id: str) -> None:
    evaluator = evaluators.get(conn, workspace_id, evaluator_id)
    if attached := store.find(conn, workspace_id, evaluator_ids=[evaluator_id]):
        names = store.resource_names(conn, workspace_id, {rule.resource_id for rule in attached})
        places = ", ".join(
            f'{"project" if rule.project_id else "dataset"} "{names[rule.resource_id]}" (rule "{rule.name}", {rule.id})'
            for rule in attached
        )
        raise Conflict(f'"{evaluator.name}" is attached to {places}. Detach it first, or pass delete_run_rules=true.')
    evaluators.delete(conn, evaluator)
