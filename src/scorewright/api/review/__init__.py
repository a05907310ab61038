"""Review queues, which LangSmith calls annotation queues."""

from fastapi import APIRouter

from scorewright.api.review import items, queues, runs

routes = APIRouter()
for _part in (runs, queues, items):
    routes.include_router(_part.routes)
