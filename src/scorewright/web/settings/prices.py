"""The workspace's own prices, which people read and type for a million tokens."""

from decimal import Decimal

from fastapi import Request, Response

from scorewright.api import money
from scorewright.api.services import Server, Viewer
from scorewright.api.wire import Id
from scorewright.api.workspace.prices import implied_pattern
from scorewright.web import pages
from scorewright.workspaces import price_list
from scorewright.workspaces.price_list import Entry

routes = pages.router("/settings")

_USUAL_TYPES = ("input.cache_read", "input.cache_creation", "output.reasoning")


@routes.get("/prices")
def list_prices(request: Request, server: Server, caller: Viewer, edit: Id | None = None) -> Response:
    with server.db.read() as conn:
        entries = price_list.entries(conn, caller.workspace_id)
        opened = price_list.get(conn, caller.workspace_id, edit) if edit else None
        saved = server.scorers.connections.find(conn, caller.workspace_id)
    own_types = [name for name in opened.usd_per_token if "." in name] if opened else []
    return pages.render(
        request,
        "settings/prices.html",
        entries=sorted(entries, key=lambda entry: (entry.name.casefold(), entry.above_input_tokens or 0)),
        opened=opened,
        token_types=list(dict.fromkeys([*_USUAL_TYPES, *own_types])),
        connection_names={each.id: each.connection.name for each in saved if each.id},
        per_million=_per_million,
        own_pattern=_own_pattern,
    )


def _per_million(entry: Entry) -> dict[str, str]:
    return {name: money.to_text(Decimal(str(usd)).scaleb(6)) for name, usd in entry.usd_per_token.items()}


def _own_pattern(entry: Entry) -> str | None:
    """None for a pattern that the API filled in, so that it follows a change of the name."""
    return None if entry.pattern == implied_pattern(entry.name, entry.connection_id) else entry.pattern
