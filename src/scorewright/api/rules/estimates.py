"""What a rule would match and cost, before it is saved."""

from typing import Any, Literal

from scorewright import clock, ids
from scorewright.api import money
from scorewright.api.rules.shapes import Rate
from scorewright.api.services import Server, Viewer
from scorewright.api.wire import Id, Reply, StrictBody, Time, router
from scorewright.engine import estimates, forecasts
from scorewright.engine.subjects import Reading
from scorewright.errors import Invalid
from scorewright.evaluators import store as evaluators
from scorewright.evaluators.definitions import Definition
from scorewright.rules.rule import Rule
from scorewright.scorers.decision import DecisionDefinition
from scorewright.scorers.judge import JudgeDefinition

routes = router("Rules", "/runs/rules")

_PRICED_RUNS = 10


class Draft(StrictBody):
    session_id: Id | None = None
    dataset_id: Id | None = None
    group_by: Literal["thread_id", "trajectory_id"] | None = None
    filter: str | None = None
    trace_filter: str | None = None
    tree_filter: str | None = None
    thread_filter: str | None = None
    sampling_rate: Rate = 1
    include_extended_stats: bool = False
    backfill_from: Time | None = None
    evaluator_id: Id | None = None
    llm_evaluator: dict[str, Any] | None = None
    """A judge's or a decision model's own fields, in full. They take the place of the saved evaluator's."""

    def rule(self, workspace_id: str, now: int) -> Rule:
        if bool(self.session_id) == bool(self.dataset_id):
            raise Invalid("Give exactly one of session_id and dataset_id.")
        if self.dataset_id and self.group_by:
            raise Invalid("A dataset has no threads. Leave out group_by.")
        settings = self.model_dump(exclude={"session_id", "backfill_from", "evaluator_id", "llm_evaluator"})
        settings.update(active_since=now, created_at=now, updated_at=now)
        return Rule(id=ids.new(), workspace_id=workspace_id, project_id=self.session_id, name="", **settings)

    def definition(self) -> Definition | None:
        if self.llm_evaluator is None:
            return None
        kind = DecisionDefinition if "questions" in self.llm_evaluator else JudgeDefinition
        return kind.model_validate({name: value for name, value in self.llm_evaluator.items() if value is not None})


@routes.post("/estimate")
def estimate_rule(body: Draft, server: Server, caller: Viewer) -> Reply:
    """A definition that cannot be priced, such as one half written, still gets the counts, with `cost_problem`."""
    now, workspace_id = clock.now(), caller.workspace_id
    starts = {"weekly": now - 7 * clock.DAY}
    if body.backfill_from is not None:
        starts["backfill"] = body.backfill_from
    each, problem = None, None
    with server.db.read() as conn:
        forecast = forecasts.of_rule(conn, body.rule(workspace_id, now), list(starts.values()))
        saved = evaluators.get(conn, workspace_id, body.evaluator_id) if body.evaluator_id else None
        try:
            if definition := body.definition() or (saved and saved.definition):
                ways = (body.include_extended_stats, bool(body.dataset_id), bool(body.group_by))
                reading = Reading(definition, *ways, saved.corrections_dataset_id if saved else None)
                sample = forecast.recent[:_PRICED_RUNS]
                each = estimates.mean_cost(conn, server.scorers.connections, workspace_id, reading, sample)
                problem = "The model has no price." if each is None else None
        except Invalid as error:
            problem = str(error)
    jobs = {name: forecast.jobs_since[start] for name, start in starts.items()}
    return Reply(
        {
            "runs_read": forecast.runs_read,
            "matches": forecast.matches,
            "recent_run_ids": [run.id for run in forecast.recent],
            "cost_problem": problem,
            "backfill": None,
            **{
                name: {"jobs": count, "cost_usd": None if each is None else money.to_usd(int(each * count))}
                for name, count in jobs.items()
            },
        }
    )
