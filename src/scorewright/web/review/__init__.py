"""The pages of review queues, and the one on which runs are labelled."""

from fastapi import APIRouter

from scorewright.web.review import labelling, queues

routes = APIRouter()
for _part in (queues, labelling):
    routes.include_router(_part.routes)
