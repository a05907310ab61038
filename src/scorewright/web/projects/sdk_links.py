"""The links to projects and runs that the LangSmith SDKs print."""

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from scorewright.api.services import Viewer
from scorewright.api.wire import Id
from scorewright.errors import NotFound
from scorewright.web import pages

routes = pages.router("/o/{workspace_id}/projects/p")


@routes.get("/{project_id}")
def open_project(workspace_id: Id, project_id: Id, request: Request, caller: Viewer) -> Response:
    return open_in(request, workspace_id, f"/projects/{project_id}")


@routes.get("/{project_id}/r/{run_id}")
def open_run(
    workspace_id: Id, project_id: Id, run_id: Id, request: Request, caller: Viewer, poll: bool = False
) -> Response:
    target = pages.link(f"/projects/{project_id}/runs/{run_id}", poll="true" if poll else None)
    return open_in(request, workspace_id, target)


def open_in(request: Request, workspace_id: str | None, target: str) -> Response:
    """Switching workspace affects every open tab, so a link only offers it."""
    if workspace_id in (None, request.state.caller.workspace_id):
        return RedirectResponse(target, 303)
    if workspace_id not in request.state.shell["workspaces"]:
        raise NotFound("The link is to a workspace that you are not a member of.")
    return pages.render(request, "projects/other_workspace.html", other_id=workspace_id, target=target)
