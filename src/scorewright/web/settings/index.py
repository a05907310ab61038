"""Where Settings opens."""

from fastapi import Response
from fastapi.responses import RedirectResponse

from scorewright.web import pages

routes = pages.router("/settings")


@routes.get("")
def open_settings() -> Response:
    return RedirectResponse("/settings/connections", 303)
