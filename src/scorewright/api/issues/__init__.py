"""A project's issues, and the scans that find them."""

from fastapi import APIRouter

from scorewright.api.issues import catalogue, scans

routes = APIRouter()
# Before the route that would take "scan" for an id.
routes.include_router(scans.routes)
routes.include_router(catalogue.routes)
