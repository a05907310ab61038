"""The "+ Evaluator" panel: from scratch, tuned, from a template, or one that exists."""

from typing import Any, Literal

import sqlalchemy as sa
from fastapi import Request, Response

from scorewright.api.evaluators.templates import unusable_reasons
from scorewright.api.services import Editor, Server
from scorewright.api.wire import Id, Offset
from scorewright.evaluators import store as evaluators
from scorewright.evaluators import templates
from scorewright.evaluators.templates import Template
from scorewright.rules import store as rules
from scorewright.scorers.models import DECISION_PROVIDERS
from scorewright.web import pages
from scorewright.web.configure import places
from scorewright.workspaces.connections import DEFAULT_NAME, Saved

routes = pages.router("/evaluators")

_PAGE_SIZE = 50


@routes.get("/new")
def show_gallery(
    request: Request,
    server: Server,
    caller: Editor,
    project: Id | None = None,
    dataset: Id | None = None,
    tab: Literal["create", "existing"] = "create",
    q: str = "",
    connection: str | None = None,
    offset: Offset = 0,
) -> Response:
    workspace_id = caller.workspace_id
    with server.db.read() as conn:
        place = places.get(conn, workspace_id, project, dataset)
        values = {"place": place, "places": places.choices(conn, workspace_id, place), "q": q}
        judges = chat_connections(server.scorers.connections.find(conn, workspace_id))
        saved = (
            sorted(evaluators.in_workspace(conn, workspace_id), key=lambda each: each.name.casefold()) if place else []
        )
        attached = _attached(conn, workspace_id, project, dataset) if place else set()
    if place and tab == "existing":
        found = [each for each in saved if q.casefold() in " ".join([each.name, *each.feedback_keys]).casefold()]
        values |= {"found": found, "attached": attached, "offset": offset, "limit": _PAGE_SIZE}
        return pages.render(request, "configure/existing.html", status_code=200, **values)

    connection = connection or next(iter(judges), None)
    tuned = [each for each in templates.all() if each.definition.type == "tuned"]
    # A tuned evaluator has nothing to set, so one copy serves every project.
    copies = {
        template.id: min(same, key=lambda each: each.id not in attached).id
        for template in tuned
        if (same := [each for each in saved if each.definition == template.definition])
    }
    more: dict[str, Any] = {
        "judges": judges,
        "connection": connection,
        "tuned": tuned,
        "copies": copies,
        "attached": attached,
        "sections": _sections(q),
        "reasons": unusable_reasons(server, workspace_id, project, dataset, connection),
    }
    return pages.render(request, "configure/gallery.html", status_code=200, **values | more)


def chat_connections(found: list[Saved]) -> list[str]:
    """The names of those that a judge can use, with the default first."""
    names = [each.connection.name for each in found if each.connection.provider not in DECISION_PROVIDERS]
    return sorted(names, key=lambda name: name != DEFAULT_NAME)


def _attached(
    conn: sa.Connection, workspace_id: str, project_id: str | None, dataset_id: str | None
) -> set[str | None]:
    return {rule.evaluator_id for rule in rules.find(conn, workspace_id, project_id=project_id, dataset_id=dataset_id)}


def _sections(text: str) -> dict[str, list[Template]]:
    """A search lists each template once. Without one, the tuned evaluators have their own place above."""
    found = templates.search(text)
    sections: dict[str, list[Template]] = {}
    if not text.strip():
        found = [each for each in found if each.definition.type != "tuned"]
        sections["Recommended"] = [each for each in found if each.is_recommended]
    for each in found:
        sections.setdefault(each.category, []).append(each)
    return sections
