"""The list of datasets."""

from fastapi import Request, Response

from scorewright.web import pages

routes = pages.router("/datasets")


@routes.get("")
def list_datasets(request: Request) -> Response:
    return pages.render(request, "datasets/index.html")
