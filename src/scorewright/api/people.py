"""Workspaces, their members and the audit log."""

from fastapi import APIRouter

from scorewright.api.workspace import audit_log, directory, keys, members

routes = APIRouter()
for _part in (members, keys, audit_log, directory):
    routes.include_router(_part.routes)
