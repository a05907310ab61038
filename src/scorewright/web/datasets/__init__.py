"""The pages of datasets."""

from fastapi import APIRouter

from scorewright.web.datasets import index

routes = APIRouter()
routes.include_router(index.routes)
