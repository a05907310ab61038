"""The pages of evaluators."""

from fastapi import APIRouter

from scorewright.web.evaluators import index

routes = APIRouter()
routes.include_router(index.routes)
