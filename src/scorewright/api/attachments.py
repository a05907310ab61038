"""Downloading attachments. The SDKs fetch them without a key, so the links are signed and expire."""

from dataclasses import dataclass
from typing import Annotated
from urllib.parse import urlencode

from fastapi import Depends, Request, Response

from scorewright import clock
from scorewright.api.services import Server
from scorewright.api.wire import Id, router
from scorewright.errors import Forbidden, NotFound
from scorewright.traces import documents
from scorewright.workspaces.secret_key import SecretKey

_LIFETIME = 2 * clock.HOUR
# An attachment is a stranger's file. It must never run as a page of this server.
_INERT = {
    "Content-Disposition": "attachment",
    "Content-Security-Policy": "sandbox; default-src 'none'",
    "X-Content-Type-Options": "nosniff",
}

routes = router("Runs")


@dataclass(frozen=True)
class Signer:
    base_url: str
    secret_key: SecretKey

    def url(self, workspace_id: str, run_id: str, name: str) -> str:
        expires = clock.now() + _LIFETIME
        signature = self.secret_key.sign("attachment", _claim(workspace_id, run_id, name, expires))
        query = urlencode({"name": name, "expires": expires, "signature": signature})
        return f"{self.base_url}/attachments/{workspace_id}/{run_id}?{query}"


async def _signer(request: Request, server: Server) -> Signer:
    return Signer(str(request.base_url).rstrip("/"), server.secret_key)


Links = Annotated[Signer, Depends(_signer)]


@routes.get("/attachments/{workspace_id}/{run_id}")
def download_attachment(
    workspace_id: Id, run_id: Id, name: str, expires: int, signature: str, server: Server
) -> Response:
    is_signed = server.secret_key.is_signed("attachment", _claim(workspace_id, run_id, name, expires), signature)
    if not is_signed or expires < clock.now():
        raise Forbidden("The link is wrong or has expired. Read the run again for a new one.")
    found = server.db.query(documents.read_attachment, workspace_id, run_id, name)
    if found is None:
        raise NotFound("The attachment has been deleted.")
    return Response(found.data, headers=_INERT | {"Content-Type": found.mime_type})


def _claim(workspace_id: str, run_id: str, name: str, expires: int) -> str:
    return f"{workspace_id}/{run_id}/{expires}/{name}"
