"""The pages of projects."""

from fastapi import APIRouter

from scorewright.web.projects import detail, index, run, sdk_links, thread

routes = APIRouter()
for part in (index, detail, run, thread, sdk_links):
    routes.include_router(part.routes)
