"""The caller's own API keys and password. Any role may manage these."""

from typing import Annotated

from fastapi import Request, Response
from pydantic import Field

from scorewright import clock
from scorewright.api import cookies, gate
from scorewright.api.services import Db, Viewer
from scorewright.api.wire import Id, Reply, StrictBody, router
from scorewright.errors import Forbidden
from scorewright.workspaces import access, keys, passwords

routes = router("Account", "/me")

Name = Annotated[str, Field(min_length=1, max_length=200)]
Password = Annotated[str, Field(max_length=1000, repr=False)]


class NewKey(StrictBody):
    name: Name
    expires_in_days: int | None = Field(default=None, ge=1, le=3650)


class NewPassword(StrictBody):
    login: Name
    password: Password
    current_password: Password = ""


@routes.get("/api-keys")
def list_keys(db: Db, caller: Viewer) -> Reply:
    return Reply(
        [
            {
                "id": key.id,
                "name": key.name,
                "created_at": clock.to_datetime(key.created_at),
                "expires_at": clock.to_datetime(key.expires_at),
            }
            for key in db.query(keys.find, caller)
        ]
    )


@routes.post("/api-keys")
def create_key(body: NewKey, request: Request, db: Db, caller: Viewer) -> Reply:
    """The key is in this reply and no other."""
    expires_at = clock.now() + body.expires_in_days * clock.DAY if body.expires_in_days else None
    if own_key := gate.key_in(request.headers):
        db.query(keys.check_outlasts, own_key, expires_at)
    return Reply({"key": db.commit(access.create_key, caller, body.name, expires_at=expires_at)})


@routes.delete("/api-keys/{key_id}", status_code=204)
def revoke_key(key_id: Id, db: Db, caller: Viewer) -> Response:
    db.commit(keys.revoke, caller, key_id)
    return Response(status_code=204)


@routes.put("/password", status_code=204)
def set_password(body: NewPassword, request: Request, db: Db) -> Response:
    # A key is for one workspace, and a password opens all of its owner's.
    if (sign_in := getattr(request.state, "sign_in", None)) is None:
        raise Forbidden("An API key cannot set a password. Sign in with a browser, and open Settings.")
    passwords.change(db, sign_in, body.login, body.password, body.current_password, cookies.address_of(request))
    return Response(status_code=204)
