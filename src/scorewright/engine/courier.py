"""Sending what is in the webhook outbox.

Each webhook has a task of its own and one request in flight, so a slow or dead endpoint delays only itself.
"""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

import sqlalchemy as sa

from scorewright.db import Database
from scorewright.engine import webhook_bodies
from scorewright.errors import NotFound, Unavailable
from scorewright.rules import deliveries
from scorewright.rules import store as rules
from scorewright.rules.deliveries import Delivery
from scorewright.rules.webhooks import Refused, Sender, Undelivered, saved
from scorewright.rules.webhooks.saved import Webhook
from scorewright.workspaces.secret_key import SecretKey

# Runs gather into one request between polls, and while the request before it is in flight.
_POLL_SECONDS = 1
_DRAIN_SECONDS = 2

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Request:
    webhook: Webhook
    secret: str
    body: bytes


class Courier:
    def __init__(self, db: Database, key: SecretKey, sender: Sender) -> None:
        self._db = db
        self._key = key
        self._sender = sender
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._stopping = asyncio.Event()
        self._builder = asyncio.Lock()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        polling = asyncio.create_task(self._keep_polling())
        try:
            yield
        finally:
            self._stopping.set()
            await polling
            if tasks := list(self._tasks.values()):
                _, unfinished = await asyncio.wait(tasks, timeout=_DRAIN_SECONDS)
                for task in unfinished:
                    task.cancel()
                await asyncio.gather(*unfinished, return_exceptions=True)
            await self._sender.close()

    async def _keep_polling(self) -> None:
        while not self._stopping.is_set():
            try:
                for webhook_id in await asyncio.to_thread(self._db.query, deliveries.due_webhooks):
                    if webhook_id not in self._tasks:
                        self._tasks[webhook_id] = asyncio.create_task(self._serve(webhook_id))
            except Exception as error:
                logger.warning("Webhooks will be sent later: %s", error, exc_info=not isinstance(error, Unavailable))
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL_SECONDS):
                    await self._stopping.wait()

    async def _serve(self, webhook_id: str) -> None:
        """A failure ends the task, so an endpoint that is down gets one request at each poll, whatever it is owed."""
        try:
            while not self._stopping.is_set():
                leased = await asyncio.to_thread(self._db.commit, deliveries.lease, webhook_id)
                if leased is None or not await self._attempt(*leased):
                    return
        except Unavailable as outage:
            logger.warning("A webhook's delivery will be taken up when its lease ends: %s", outage)
        finally:
            del self._tasks[webhook_id]

    async def _attempt(self, delivery: Delivery, workspace_id: str) -> bool:
        """Returns whether the next may follow at once."""
        commit = self._db.commit
        try:
            # Bodies are built one at a time, since each more thread that does so takes time from scoring.
            async with self._builder:
                request = await asyncio.to_thread(self._db.query, self._prepare, delivery, workspace_id)
            if request:
                url, headers = request.webhook.url, request.webhook.headers
                await self._sender.post(url, headers, request.body, delivery_id=delivery.id, secret=request.secret)
        except asyncio.CancelledError:
            await asyncio.to_thread(commit, deliveries.release, delivery)
            raise
        except (Refused, NotFound) as refusal:
            await asyncio.to_thread(commit, deliveries.fail, delivery, str(refusal))
        except Undelivered as error:
            await asyncio.to_thread(commit, deliveries.postpone, delivery, str(error), error.retry_after_seconds)
        except Exception:
            logger.exception("The delivery %s will be retried.", delivery.id)
            await asyncio.to_thread(commit, deliveries.postpone, delivery, "The server failed; its log has the cause.")
        else:
            await asyncio.to_thread(commit, deliveries.succeed if request else deliveries.drop, delivery)
            return True
        return False

    def _prepare(self, conn: sa.Connection, delivery: Delivery, workspace_id: str) -> _Request | None:
        """None if all of its traces have been deleted."""
        if not (found := deliveries.runs_of(conn, delivery)):
            return None
        rule = rules.get(conn, workspace_id, delivery.rule_id)
        if (webhook := saved.read(self._key, rule).get(delivery.webhook_id)) is None:
            raise NotFound("The webhook has been removed from the rule.")
        return _Request(webhook, saved.signing_secret(self._key, rule), webhook_bodies.build(conn, delivery, found))
