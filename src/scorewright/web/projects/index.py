"""The list of projects."""

from fastapi import Request, Response

from scorewright.web import pages

routes = pages.router("/projects")


@routes.get("")
def list_projects(request: Request) -> Response:
    return pages.render(request, "projects/index.html")
