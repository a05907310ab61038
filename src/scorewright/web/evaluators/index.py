"""The list of evaluators."""

from fastapi import Request, Response

from scorewright.web import pages

routes = pages.router("/evaluators")


@routes.get("")
def list_evaluators(request: Request) -> Response:
    return pages.render(request, "evaluators/index.html")
