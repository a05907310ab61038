from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import sqlalchemy as sa
from anyio import from_thread
from fastapi import Query, Response
from pydantic import Field

from scorewright import ids, jsontext
from scorewright.api.evaluators import shapes
from scorewright.api.services import Db, Editor, Server, Services, Viewer
from scorewright.api.wire import Body, Id, Ids, Limit, ObjectText, Offset, Reply, Unsupported, router
from scorewright.errors import Conflict, Invalid, NotFound
from scorewright.evaluators import store
from scorewright.evaluators.definitions import Definition
from scorewright.evaluators.store import Evaluator
from scorewright.rules import removal
from scorewright.rules import store as rules
from scorewright.traces import projects
from scorewright.workspaces.access import Caller

routes = router("Evaluators", "/platform/evaluators")


class NewEvaluator(Body):
    name: str
    type: Literal["code"] = "code"
    code_evaluator: dict[str, Any]
    metadata: dict[str, Any] | None = None


class EvaluatorChanges(Body):
    name: str | None = None
    code_evaluator: dict[str, Any] = Field(default_factory=dict)
    metadata: dict[str, Any] | None = None
    version: int | None = None
    """The version that was edited. If given, the edit is refused when there is a newer one."""


@routes.post("", status_code=201)
def create_evaluator(body: NewEvaluator, server: Server, caller: Editor) -> Reply:
    definition = checked(server, shapes.to_code(body.code_evaluator))
    created = server.db.commit(store.create, caller, body.name, definition, body.metadata)
    return Reply({"evaluator": shapes.evaluator(created, [], {})}, 201)


@routes.get("")
def list_evaluators(
    db: Db,
    caller: Viewer,
    type: str | None = None,
    name_contains: str = "",
    feedback_key: str | None = None,
    resource_id: Ids = None,
    tag_value_id: Ids = None,
    agent_id: Unsupported = None,
    metadata: ObjectText = None,
    sort_by: Literal["created_at", "updated_at", "name"] = "created_at",
    sort_by_desc: bool = True,
    limit: Limit = 100,
    offset: Offset = 0,
) -> Reply:
    with db.read() as conn:
        attached = (
            {(r.evaluator_id, r.project_id) for r in rules.find(conn, caller.workspace_id)} if resource_id else ()
        )
        found = [
            each
            for each in store.in_workspace(conn, caller.workspace_id)
            if type in (None, each.definition.type)
            and any(name_contains.casefold() in name.casefold() for name in (each.name, each.creator_name or ""))
            and (feedback_key is None or feedback_key in each.feedback_keys)
            and (not resource_id or any((each.id, resource) in attached for resource in resource_id))
            and (not metadata or jsontext.contains(each.metadata, metadata))
            # There are no resource tags here, so nothing has one.
            and not tag_value_id
        ]
        found.sort(key=lambda each: (getattr(each, sort_by), each.id), reverse=sort_by_desc)
        return Reply({"evaluators": _shown(conn, caller, found[offset : offset + limit]), "total": len(found)})


@routes.delete("")
def delete_evaluators(
    evaluator_ids: Annotated[list[str], Query()], db: Db, caller: Editor, delete_run_rules: bool = False
) -> Reply:
    succeeded, failed = [], []
    for evaluator_id in dict.fromkeys(evaluator_ids):
        try:
            removal.delete_evaluator(db, caller.workspace_id, ids.parse(evaluator_id), detach_rules=delete_run_rules)
            succeeded.append(evaluator_id)
        except (Conflict, Invalid, NotFound) as error:
            failed.append({"id": evaluator_id, "error": str(error)})
    return Reply({"succeeded": succeeded, "failed": failed})


@routes.get("/{evaluator_id}")
def read_evaluator(evaluator_id: Id, db: Db, caller: Viewer) -> Reply:
    with db.read() as conn:
        return Reply(_shown(conn, caller, [store.get(conn, caller.workspace_id, evaluator_id)])[0])


@routes.patch("/{evaluator_id}")
def update_evaluator(evaluator_id: Id, body: EvaluatorChanges, server: Server, caller: Editor) -> Reply:
    current = server.db.query(store.get, caller.workspace_id, evaluator_id)
    if body.version not in (None, current.version):
        raise store.edited_since(current, body.version)
    definition = shapes.to_code(body.code_evaluator, current.definition)
    given = body.given()
    return _edit(
        server, caller, current, given.get("name", current.name), definition, given.get("metadata", current.metadata)
    )


@routes.delete("/{evaluator_id}", status_code=204)
def delete_evaluator(evaluator_id: Id, db: Db, caller: Editor, delete_run_rules: bool = False) -> Response:
    removal.delete_evaluator(db, caller.workspace_id, evaluator_id, detach_rules=delete_run_rules)
    return Response(status_code=204)


@routes.get("/{evaluator_id}/versions")
def list_versions(evaluator_id: Id, db: Db, caller: Viewer) -> Reply:
    with db.read() as conn:
        found = store.list_versions(conn, store.get(conn, caller.workspace_id, evaluator_id))
    return Reply([shapes.version(each, evaluator_id) for each in found])


@routes.post("/{evaluator_id}/versions/{version}/restore")
def restore_version(evaluator_id: Id, version: int, server: Server, caller: Editor) -> Reply:
    """Makes a new version with the old one's definition."""
    current = server.db.query(store.get, caller.workspace_id, evaluator_id)
    for old in server.db.query(store.list_versions, current):
        if old.version == version:
            return _edit(server, caller, current, current.name, old.definition, current.metadata)
    raise NotFound(f'"{current.name}" has no version {version}.')


def checked(server: Services, definition: Definition) -> Definition:
    """Refuse what this server could not run. For routes that run in a thread."""
    from_thread.run(server.sandbox.check, definition)
    return definition


def _edit(
    server: Services,
    caller: Caller,
    current: Evaluator,
    name: str,
    definition: Definition,
    metadata: dict[str, Any] | None,
) -> Reply:
    if definition != current.definition:
        checked(server, definition)
    updated = server.db.commit(rules.edit_evaluator, caller, current, name, definition, metadata)
    return Reply({"evaluator": server.db.query(_shown, caller, [updated])[0]})


def _shown(conn: sa.Connection, caller: Caller, found: Sequence[Evaluator]) -> list[dict[str, Any]]:
    attached = rules.find(conn, caller.workspace_id, evaluator_ids=[each.id for each in found])
    by_evaluator = defaultdict(list)
    for rule in attached:
        by_evaluator[rule.evaluator_id].append(rule)
    names = projects.names(conn, caller.workspace_id, {rule.project_id for rule in attached})
    return [shapes.evaluator(each, by_evaluator[each.id], names) for each in found]
