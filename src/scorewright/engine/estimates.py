"""What a backfill would do and cost, from a sample of the very prompts that it would send."""

from dataclasses import dataclass

import sqlalchemy as sa

from scorewright.engine import subjects
from scorewright.engine.subjects import Reading
from scorewright.evaluators import model_choice
from scorewright.rules import backfills
from scorewright.rules.backfills import Scope
from scorewright.rules.rule import Rule
from scorewright.scorers.contract import Subject
from scorewright.scorers.remote import scorer_of
from scorewright.traces.run import Run
from scorewright.traces.tables import runs
from scorewright.workspaces.connections import Connections

_SAMPLE = 50


@dataclass(frozen=True)
class Estimate:
    jobs: int
    cost: int | None
    """In nano-dollars. None when the model has no price."""


def of_backfill(conn: sa.Connection, connections: Connections, rule: Rule, scope: Scope) -> Estimate:
    wanted = backfills.would_score(conn, rule, scope)
    count = conn.execute(sa.select(sa.func.count()).where(*wanted)).scalar_one()
    definition = rule.model_definition
    if definition is None or not count:
        return Estimate(count, 0)
    model = model_choice.resolve(conn, connections, rule.workspace_id, definition)
    if model.price is None:
        return Estimate(count, None)
    sample = [Run(*row) for row in conn.execute(runs.select().where(*wanted).order_by(sa.func.random()).limit(_SAMPLE))]
    loaded = subjects.of_runs(conn, Reading.of(rule), sample)
    estimate = scorer_of(definition).estimate
    tokens = (estimate(definition, each, model.connection) for each in loaded if isinstance(each, Subject))
    return Estimate(count, sum(map(model.price.of, filter(None, tokens))) * count // max(len(loaded), 1))
