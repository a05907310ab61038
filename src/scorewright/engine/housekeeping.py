"""The slow loop that deletes what has had its time: expired traces, and the records of old deliveries."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from scorewright.db import Database
from scorewright.engine import expiring
from scorewright.errors import Unavailable
from scorewright.rules import deliveries

_POLL_SECONDS = 10

logger = logging.getLogger(__name__)


@asynccontextmanager
async def running(db: Database) -> AsyncIterator[None]:
    stopping = asyncio.Event()
    task = asyncio.create_task(_keep_house(db, stopping))
    try:
        yield
    finally:
        stopping.set()
        await task


async def _keep_house(db: Database, stopping: asyncio.Event) -> None:
    while not stopping.is_set():
        began, has_more = time.monotonic(), False
        try:
            has_more = await asyncio.to_thread(_step, db)
        except Exception as error:
            logger.warning("Expiry will try again: %s", error, exc_info=not isinstance(error, Unavailable))
        # Resting for as long as it worked leaves most of the writer's time to live traffic.
        with suppress(TimeoutError):
            async with asyncio.timeout(time.monotonic() - began if has_more else _POLL_SECONDS):
                await stopping.wait()


def _step(db: Database) -> bool:
    if stale := db.query(deliveries.stale):
        db.commit(deliveries.delete, stale)
    return expiring.step(db) or bool(stale)
