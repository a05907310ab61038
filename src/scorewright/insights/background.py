"""What insights does unasked."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from scorewright.db import Database
from scorewright.engine.scorers import Scorers
from scorewright.settings import Settings
from scorewright.workspaces.secret_key import SecretKey


@asynccontextmanager
async def running(db: Database, scorers: Scorers, key: SecretKey, settings: Settings) -> AsyncIterator[None]:
    yield
