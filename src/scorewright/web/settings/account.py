"""The signed-in member's API keys and password."""

from fastapi import Request, Response

from scorewright.api.services import Db, Viewer
from scorewright.web import pages
from scorewright.workspaces import keys, passwords

routes = pages.router("/settings")


@routes.get("/keys")
def show_account(request: Request, db: Db, caller: Viewer) -> Response:
    return pages.render(
        request,
        "settings/account.html",
        keys=db.query(keys.find, caller),
        login=db.query(passwords.login_of, caller.user_id),
        min_length=passwords.MIN_LENGTH,
    )
