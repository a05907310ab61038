"""The default tier, and expiry, whose button appears only beside what it would delete."""

from fastapi import Request, Response

from scorewright.api.services import Server, Viewer
from scorewright.errors import Invalid
from scorewright.traces import expiry
from scorewright.traces.expiry import Periods
from scorewright.web import pages

routes = pages.router("/settings")


@routes.get("/retention")
def show_retention(
    request: Request, server: Server, caller: Viewer, base_days: int | None = None, extended_days: int | None = None
) -> Response:
    current = server.db.query(expiry.get, caller.workspace_id)
    periods, preview = current or Periods(), None
    if base_days is not None and extended_days is not None:
        caller.require("admin")
        if extended_days < base_days:
            raise Invalid("Extended traces must be kept for at least as long as base ones.")
        periods = Periods(base_days, extended_days)
        preview = server.db.query(expiry.preview, server.secret_key, caller.workspace_id, periods)
    return pages.render(
        request, "settings/retention.html", current=current, periods=periods, preview=preview, max_days=expiry.MAX_DAYS
    )
