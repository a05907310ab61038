"""The pages of projects."""

from fastapi import APIRouter

from scorewright.web.projects import index

routes = APIRouter()
routes.include_router(index.routes)
