"""Spend tracking, and the default weekly limit."""

from fastapi import Request, Response

from scorewright.api import money
from scorewright.api.services import Db, Viewer
from scorewright.web import pages
from scorewright.workspaces import store

routes = pages.router("/settings")


@routes.get("/spend")
def show_spend_settings(request: Request, db: Db, caller: Viewer) -> Response:
    limit = money.limit_as_text(db.query(store.get, caller.workspace_id).default_spend_limit)
    return pages.render(request, "settings/spend.html", limit_usd=limit["limit_usd"] if limit else None)
