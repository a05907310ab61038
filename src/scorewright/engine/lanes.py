"""Running leased jobs. Each lane has its own work in flight, so a slow evaluator or a backfill delays only itself."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable, Sequence

from scorewright.batching import Batcher
from scorewright.db import Database
from scorewright.engine import recording, subjects
from scorewright.engine.recording import Result
from scorewright.errors import Unavailable
from scorewright.rules import jobs
from scorewright.rules.jobs import Job, Lane
from scorewright.rules.rule import Rule
from scorewright.scorers.code import Sandbox

_MAX_BATCH = 500
_MAX_RETRY_SECONDS = 60

logger = logging.getLogger(__name__)


class Lanes:
    def __init__(self, db: Database, sandbox: Sandbox, on_room: Callable[[], None]) -> None:
        self._db = db
        self._sandbox = sandbox
        self._on_room = on_room
        self._recorder = Batcher(self._record, max_items=500)
        self._tasks: dict[asyncio.Task[None], Sequence[Job]] = {}
        self._in_flight: Counter[Lane] = Counter()
        self._batch_sizes: dict[Lane, int] = {}

    @property
    def leased(self) -> list[Job]:
        return [job for batch in self._tasks.values() for job in batch]

    def room(self, lane: Lane, rule: Rule) -> int:
        """How many more jobs the lane can take now."""
        return 0 if self._in_flight[lane] else self._batch_sizes.get(lane, _MAX_BATCH)

    def start(self, lane: Lane, rule: Rule, leased: Sequence[Job]) -> None:
        task = asyncio.create_task(self._work(lane, rule, leased))
        self._tasks[task] = leased
        self._in_flight[lane] += len(leased)
        task.add_done_callback(lambda _: self._done(lane, task))

    async def drain(self, seconds: float) -> None:
        """Let the work in flight finish, and give back what does not."""
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=seconds)
        if unfinished := self.leased:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks)
            await asyncio.to_thread(self._db.commit, jobs.release, unfinished)

    async def _work(self, lane: Lane, rule: Rule, leased: Sequence[Job]) -> None:
        try:
            await self._score(lane, rule, leased)
        except Exception as error:
            # The fault is the server's, so the jobs wait and are not failed.
            is_expected = isinstance(error, Unavailable)
            logger.warning('Jobs of the rule "%s" will be retried: %s', rule.name, error, exc_info=not is_expected)
            self._batch_sizes[lane] = 1
            delay = min(2 ** min(job.attempts for job in leased) / 2, _MAX_RETRY_SECONDS)
            reason = f"It will be retried. {error if is_expected else 'The server failed; its log has the cause.'}"
            await asyncio.to_thread(self._db.commit, jobs.release, leased, delay_seconds=delay, reason=reason)

    async def _score(self, lane: Lane, rule: Rule, leased: Sequence[Job]) -> None:
        loaded = await asyncio.to_thread(self._db.query, subjects.of_jobs, rule, leased)
        evaluator = rule.evaluator
        results = []
        if loaded:
            batch = [subject for _, _, subject in loaded]
            outcomes = await self._sandbox.score(evaluator.definition, evaluator.name, batch, owner=evaluator.id)
            results = [Result(job, run, outcome) for (job, run, _), outcome in zip(loaded, outcomes, strict=False)]
            await self._recorder.submit((rule, results))
        # The sandbox stops after a time slice. Leasing about what fits in one leaves the rest to other workers.
        if len(results) < len(leased):
            self._batch_sizes[lane] = max(len(results), 1)
            await asyncio.to_thread(self._db.commit, jobs.release, leased)
        elif (size := self._batch_sizes.pop(lane, _MAX_BATCH) * 2) < _MAX_BATCH:
            self._batch_sizes[lane] = size

    def _record(self, batches: Sequence[tuple[Rule, Sequence[Result]]]) -> list[None]:
        self._db.commit(recording.record, batches)
        return [None] * len(batches)

    def _done(self, lane: Lane, task: asyncio.Task[None]) -> None:
        self._in_flight -= Counter({lane: len(self._tasks.pop(task))})
        if not task.cancelled() and (error := task.exception()):
            logger.warning("Jobs could not be given back, and will be taken when their lease ends: %s", error)
        self._on_room()
