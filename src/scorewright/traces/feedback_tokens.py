"""Tokens that let a browser with no API key give one kind of feedback on one run."""

from dataclasses import asdict, dataclass
from typing import Any

import sqlalchemy as sa

from scorewright import clock
from scorewright.errors import Conflict, Unauthenticated
from scorewright.traces.tables import feedback_tokens as tokens


@dataclass(frozen=True)
class Token:
    id: str
    workspace_id: str
    run_id: str
    key: str
    config: dict[str, Any] | None
    expires_at: int


def create(conn: sa.Connection, token: Token) -> Token:
    for row in conn.execute(tokens.select().where(tokens.c.id == token.id)):
        # The same token again is a client retrying.
        if (row.workspace_id, row.run_id, row.key) != (token.workspace_id, token.run_id, token.key):
            raise Conflict(f"The id {token.id} is taken.")
        return Token(*row)
    conn.execute(tokens.insert().values(asdict(token)))
    return token


def for_run(conn: sa.Connection, workspace_id: str, run_id: str) -> list[Token]:
    query = tokens.select().where(tokens.c.workspace_id == workspace_id, tokens.c.run_id == run_id)
    return [Token(*row) for row in conn.execute(query.order_by(tokens.c.expires_at, tokens.c.id))]


def redeem(conn: sa.Connection, token_id: str) -> Token:
    for row in conn.execute(tokens.select().where(tokens.c.id == token_id, tokens.c.expires_at > clock.now())):
        return Token(*row)
    raise Unauthenticated("The feedback token is unknown or has expired.")
