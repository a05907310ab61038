"""Attaching, listing, changing and detaching rules."""

from typing import Literal

import sqlalchemy as sa

from scorewright.api.evaluators import shapes as evaluator_shapes
from scorewright.api.evaluators.routes import checked
from scorewright.api.rules import shapes
from scorewright.api.rules.shapes import NewRule, RuleChanges
from scorewright.api.services import Db, Editor, Server, Viewer
from scorewright.api.wire import Id, Ids, Limit, Reply, Unsupported, cursor_page, router
from scorewright.errors import Invalid
from scorewright.evaluators import store as evaluators
from scorewright.rules import backfills, removal, store
from scorewright.rules.backfills import Scope
from scorewright.rules.rule import Rule

routes = router("Rules")


@routes.post("/runs/rules")
def create_rule(body: NewRule, server: Server, caller: Editor) -> Reply:
    settings = body.settings()
    evaluator_id = settings.pop("evaluator_id", None)
    if bool(evaluator_id) == bool(body.code_evaluators):
        raise Invalid("A rule needs exactly one evaluator: evaluator_id, or one written inline in code_evaluators.")
    if body.transient and body.backfill_from is None:
        raise Invalid("A transient rule is only a backfill, so it needs backfill_from.")
    inline = checked(server, evaluator_shapes.to_code(body.code_evaluators[0])) if body.code_evaluators else None

    def attach(conn: sa.Connection) -> Reply:
        if inline:
            evaluator = evaluators.create(conn, caller, body.display_name, inline)
        else:
            evaluator = evaluators.get(conn, caller.workspace_id, evaluator_id)
        rule = store.attach(conn, evaluator, **settings)
        if body.backfill_from is not None:
            backfills.start(conn, rule, Scope(started_from=body.backfill_from))
        return _reply(conn, rule)

    return server.db.commit(attach)


@routes.get("/runs/rules")
def list_rules(
    db: Db,
    caller: Viewer,
    id: Ids = None,
    session_id: Id | None = None,
    dataset_id: Id | None = None,
    evaluator_id: Ids = None,
    type: Literal["session", "dataset"] | None = None,
    name_contains: str | None = None,
    tag_value_id: Unsupported = None,
) -> Reply:
    with db.read() as conn:
        found = store.find(
            conn,
            caller.workspace_id,
            rule_ids=id,
            project_id=session_id,
            evaluator_ids=evaluator_id,
            name_contains=name_contains,
        )
        return Reply(shapes.shown(conn, caller.workspace_id, [] if dataset_id or type == "dataset" else found))


@routes.get("/v2/runs/rules")
def list_rules_v2(
    db: Db,
    caller: Viewer,
    id: Ids = None,
    project_id: Id | None = None,
    dataset_id: Id | None = None,
    evaluator_id: Ids = None,
    type: Literal["PROJECT", "DATASET"] | None = None,
    name_contains: str | None = None,
    tag_value_id: Unsupported = None,
    page_size: Limit = 100,
    cursor: str | None = None,
) -> Reply:
    with db.read() as conn:
        found = store.find(
            conn,
            caller.workspace_id,
            rule_ids=id,
            project_id=project_id,
            evaluator_ids=evaluator_id,
            name_contains=name_contains,
        )
        page, next_cursor = cursor_page([] if dataset_id or type == "DATASET" else found, cursor, page_size)
        items = [shapes.to_v2(rule) for rule in shapes.shown(conn, caller.workspace_id, page)]
    return Reply({"items": items, "next_cursor": next_cursor})


@routes.get("/runs/rules/{rule_id}")
def read_rule(rule_id: Id, db: Db, caller: Viewer) -> Reply:
    with db.read() as conn:
        return _reply(conn, store.get(conn, caller.workspace_id, rule_id))


@routes.patch("/runs/rules/{rule_id}")
def update_rule(rule_id: Id, body: RuleChanges, server: Server, caller: Editor) -> Reply:
    """Inline code edits the rule's evaluator, and so applies wherever that is attached."""
    evaluator = server.db.query(store.get, caller.workspace_id, rule_id).evaluator
    definition = evaluator.definition
    if body.code_evaluators:
        definition = evaluator_shapes.to_code(body.code_evaluators[0], evaluator.definition)
    if definition != evaluator.definition:
        if body.evaluator_id not in (None, evaluator.id):
            raise Invalid("A rule has one evaluator. Give evaluator_id or code_evaluators, not both.")
        checked(server, definition)

    def update(conn: sa.Connection) -> Reply:
        if definition != evaluator.definition:
            store.edit_evaluator(conn, caller, evaluator, evaluator.name, definition, evaluator.metadata)
        rule = store.update(conn, store.get(conn, caller.workspace_id, rule_id), body.settings())
        # The whole rule sent back holds the date of a backfill that has already run.
        dates = [each.started_from for each in backfills.of_rules(conn, [rule.id])]
        if body.backfill_from is not None and body.backfill_from not in dates:
            backfills.start(conn, rule, Scope(started_from=body.backfill_from))
        return _reply(conn, rule)

    return server.db.commit(update)


@routes.delete("/runs/rules/{rule_id}")
def delete_rule(rule_id: Id, db: Db, caller: Editor) -> Reply:
    removal.detach(db, caller.workspace_id, rule_id)
    return Reply({"message": "Detached."})


def _reply(conn: sa.Connection, rule: Rule) -> Reply:
    return Reply(shapes.shown(conn, rule.workspace_id, [rule])[0])
