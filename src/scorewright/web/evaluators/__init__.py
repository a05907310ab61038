"""The pages of evaluators."""

from fastapi import APIRouter

from scorewright.web.evaluators import detail, index, spend

routes = APIRouter()
for part in (index, spend, detail):
    routes.include_router(part.routes)
