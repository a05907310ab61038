"""The addresses of datasets, examples and comparisons that the SDKs print."""

from fastapi import Request, Response

from scorewright.api.wire import Id
from scorewright.web import pages
from scorewright.web.projects.sdk_links import open_in

routes = pages.router()


@routes.get("/o/{workspace_id}/datasets/{dataset_id}")
def open_dataset(request: Request, workspace_id: Id, dataset_id: Id) -> Response:
    return open_in(request, workspace_id, f"/datasets/{dataset_id}")


@routes.get("/o/{workspace_id}/datasets/{dataset_id}/compare")
def open_comparison(request: Request, workspace_id: Id, dataset_id: Id) -> Response:
    return open_in(request, workspace_id, f"/datasets/{dataset_id}/compare?{request.query_params}")


@routes.get("/datasets/{dataset_id}/e/{example_id}")
@routes.get("/o/{workspace_id}/datasets/{dataset_id}/e/{example_id}")
def open_example(request: Request, dataset_id: Id, example_id: Id, workspace_id: Id | None = None) -> Response:
    return open_in(request, workspace_id, f"/datasets/{dataset_id}?example={example_id}")
