"""Projects, which the wire calls sessions."""

from typing import Annotated, Any, Literal

import sqlalchemy as sa
from fastapi import Query
from pydantic import Field

from scorewright import clock, ids
from scorewright.api.services import Admin, Db, Editor, Viewer
from scorewright.api.wire import Body, Id, Ids, Limit, ObjectText, Offset, Reply, Time, cursor_page, router
from scorewright.datasets import store as datasets
from scorewright.errors import Invalid, NotFound
from scorewright.traces import projects, stats
from scorewright.traces.projects import Project

routes = router("Projects")


class ProjectChanges(Body):
    name: str | None = None
    description: str | None = None
    extra: dict[str, Any] | None = None
    end_time: Time | None = None


class NewProject(ProjectChanges):
    id: Id = Field(default_factory=ids.new)
    name: str
    start_time: Time = Field(default_factory=clock.now)
    reference_dataset_id: Id | None = None
    num_examples: int | None = Field(default=None, ge=0, lt=2**31)
    num_repetitions: int | None = Field(default=None, ge=0, lt=2**31)


@routes.post("/v2/sessions")
@routes.post("/sessions")
def create_project(body: NewProject, db: Db, caller: Editor, upsert: bool = False) -> Reply:
    if body.reference_dataset_id:
        db.query(datasets.get, caller.workspace_id, body.reference_dataset_id)
    project = Project(workspace_id=caller.workspace_id, **dict(body))
    return Reply(_shown(db.commit(projects.create, project, upsert=upsert)))


@routes.get("/sessions")
def list_projects(
    db: Db,
    caller: Viewer,
    id: Ids = None,
    name: str | None = None,
    name_contains: str | None = None,
    reference_dataset: Ids = None,
    reference_free: bool | None = None,
    metadata: ObjectText = None,
    include_stats: bool = False,
    limit: Limit = 100,
    offset: Offset = 0,
) -> Reply:
    with db.read() as conn:
        found = projects.find(
            conn,
            caller.workspace_id,
            project_ids=id,
            name=name,
            name_contains=name_contains,
            dataset_ids=reference_dataset,
            is_experiment=None if reference_free is None else not reference_free,
            metadata=metadata,
        )
        return Reply([_described(conn, project, include_stats) for project in found[offset : offset + limit]])


@routes.get("/v2/sessions")
def list_projects_v2(
    db: Db,
    caller: Viewer,
    id: Ids = None,
    name: str | None = None,
    name_contains: str | None = None,
    reference_dataset_id: Ids = None,
    type: Annotated[list[Literal["PROJECT", "AGENT", "EXPERIMENT"]] | None, Query()] = None,
    metadata: ObjectText = None,
    include_stats: bool = False,
    sort_by: Literal["START_TIME", "NAME"] = "START_TIME",
    sort_order: Literal["asc", "desc"] = "desc",
    filter: str | None = None,
    page_size: Limit = 100,
    cursor: str | None = None,
) -> Reply:
    if filter:
        raise Invalid("filter: Projects are found by id, name, name_contains, metadata or reference_dataset_id.")
    with db.read() as conn:
        found = projects.find(
            conn,
            caller.workspace_id,
            project_ids=id,
            name=name,
            name_contains=name_contains,
            dataset_ids=reference_dataset_id,
            metadata=metadata,
        )
        found = [project for project in found if not type or _type_of(project) in type]
        found.sort(key=lambda project: getattr(project, sort_by.lower()), reverse=sort_order == "desc")
        page, next_cursor = cursor_page(found, cursor, page_size)
        return Reply({"items": [_described(conn, each, include_stats) for each in page], "next_cursor": next_cursor})


@routes.get("/v2/sessions/{project_id}")
@routes.get("/sessions/{project_id}")
def read_project(project_id: Id, db: Db, caller: Viewer, include_stats: bool = False) -> Reply:
    with db.read() as conn:
        return Reply(_described(conn, projects.get(conn, caller.workspace_id, project_id), include_stats))


@routes.patch("/v2/sessions/{project_id}")
@routes.patch("/sessions/{project_id}")
def update_project(project_id: Id, body: ProjectChanges, db: Db, caller: Editor) -> Reply:
    return Reply(_shown(db.commit(projects.update, caller.workspace_id, project_id, body.given())))


@routes.delete("/v2/sessions/{project_id}")
@routes.delete("/sessions/{project_id}")
def delete_project(project_id: Id, db: Db, caller: Admin) -> Reply:
    projects.delete(db, caller.workspace_id, project_id)
    return Reply({"message": "Deleted."})


@routes.delete("/sessions")
def delete_projects(session_ids: Annotated[list[Id], Query()], db: Db, caller: Admin) -> Reply:
    statuses = []
    for project_id in session_ids:
        try:
            projects.delete(db, caller.workspace_id, project_id)
            statuses.append({"id": project_id, "status": "DELETED"})
        except NotFound as error:
            statuses.append({"id": project_id, "status": "FAILED", "description": str(error)})
    return Reply({"statuses": statuses})


def _described(conn: sa.Connection, project: Project, include_stats: bool) -> dict[str, Any]:
    return _shown(project) | (stats.of_project(conn, project.workspace_id, project.id) if include_stats else {})


def _shown(project: Project) -> dict[str, Any]:
    return {
        "id": project.id,
        "tenant_id": project.workspace_id,
        "type": _type_of(project),
        "name": project.name,
        "description": project.description,
        "extra": project.extra,
        "reference_dataset_id": project.reference_dataset_id,
        "num_examples": project.num_examples,
        "num_repetitions": project.num_repetitions,
        "start_time": clock.to_datetime(project.start_time),
        "end_time": clock.to_datetime(project.end_time),
    }


def _type_of(project: Project) -> str:
    return "EXPERIMENT" if project.reference_dataset_id else "PROJECT"
