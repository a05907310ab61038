"""Group commit: callers that arrive while a batch is being written share the next one."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from scorewright.errors import Outage

Item = TypeVar("Item")
Result = TypeVar("Result")


class Batcher(Generic[Item, Result]):
    """Runs `write` in a thread, one batch at a time. It returns one result per item, or raises and writes nothing."""

    def __init__(self, write: Callable[[Sequence[Item]], Sequence[Result]], *, max_items: int) -> None:
        self._write = write
        self._max_items = max_items
        self._waiting: list[tuple[Item, asyncio.Future[Result]]] = []
        self._task: asyncio.Task[None] | None = None

    async def submit(self, item: Item) -> Result:
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, future))
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._drain())
        return await future

    async def _drain(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting[: self._max_items], self._waiting[self._max_items :]
            await self._flush(batch)

    async def _flush(self, batch: list[tuple[Item, asyncio.Future[Result]]]) -> None:
        try:
            results = await asyncio.to_thread(self._write, [item for item, _ in batch])
        except Exception as error:
            for item, future in batch:
                if len(batch) > 1 and not isinstance(error, Outage):
                    # One caller's item must not fail the others.
                    await self._flush([(item, future)])
                elif not future.done():
                    future.set_exception(error)
        else:
            for (_, future), result in zip(batch, results, strict=True):
                if not future.done():
                    future.set_result(result)
