"""The ledger, in nano-dollars. Every call first reserves the most that it can cost, and is settled afterwards.

Settled spend plus open reservations never passes the limit, so no number of workers can. A reservation that nobody
settles, because its process died, is charged in full.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import sqlalchemy as sa

from scorewright import clock
from scorewright.db import bulk, dialect_of
from scorewright.rules.rule import Rule
from scorewright.rules.tables import rules
from scorewright.spend.tables import days, reservations
from scorewright.workspaces.tables import workspaces

WEEK = 7 * clock.DAY

_DayKey = tuple[str, int, str]


@dataclass(frozen=True)
class Account:
    """Whom a call is charged to. Tests outside any rule share an account, under the workspace's id."""

    workspace_id: str
    rule_id: str
    evaluator_id: str
    rule_name: str
    evaluator_name: str
    project_id: str | None = None
    dataset_id: str | None = None

    @classmethod
    def of(cls, rule: Rule) -> "Account":
        evaluator = rule.required_evaluator
        return cls(
            rule.workspace_id, rule.id, evaluator.id, rule.name, evaluator.name, rule.project_id, rule.dataset_id
        )

    @classmethod
    def for_tests(cls, workspace_id: str, evaluator_id: str = "", evaluator_name: str = "Unsaved") -> "Account":
        return cls(workspace_id, workspace_id, evaluator_id, "Tests", evaluator_name)


@dataclass(frozen=True)
class Request:
    id: str
    account: Account
    amount: int | None
    """None when the model has no price."""
    is_test: bool = False
    """A test may run under a paused rule, or under none."""
    limit: int | None = None
    """For work outside any rule, a weekly limit that holds beside the workspace's default."""


@dataclass(frozen=True)
class Answer:
    kind: Literal["reserved", "untracked", "stopped", "wait", "over_limit", "unpriced"]
    limit: int | None = None
    spent: int = 0


@dataclass(frozen=True)
class Settlement:
    request: Request
    cost: int | None
    """None when it is not known, which charges the whole reservation."""


def week_of(instant: int) -> int:
    """Monday at 00:00 UTC. The epoch was a Thursday."""
    return instant - (instant + 3 * clock.DAY) % WEEK


def reserve(conn: sa.Connection, requests: Sequence[Request], expires_at: int) -> list[Answer]:
    _lock(conn, (request.account.workspace_id for request in requests))
    today = _today()
    balances: dict[str, _Balance] = {}
    answers, rows = [], []
    held_under: dict[Account, int | None] = {}
    for request in requests:
        account = request.account
        if account.rule_id not in balances:
            balances[account.rule_id] = _balance(conn, account, week_of(today))
        answer = balances[account.rule_id].take(request)
        answers.append(answer)
        if answer.kind == "reserved":
            held_under.setdefault(account, None)
            key = (account.rule_id, today, account.evaluator_id)
            rows.append((request.id, *key, account.workspace_id, request.amount or 0, expires_at))
        elif answer.kind == "over_limit":
            held_under[account] = answer.limit
    for account, limit in held_under.items():
        _add_to_day(conn, account, today, held_under=limit)
    bulk.insert(conn, reservations, [column.name for column in reservations.c], rows)
    return answers


def settle(conn: sa.Connection, settlements: Sequence[Settlement]) -> None:
    """Settling twice does nothing, and neither does settling what has been charged as abandoned."""
    if not settlements:
        return
    _lock(conn, (each.request.account.workspace_id for each in settlements))
    by_id = {each.request.id: each for each in settlements}
    spent: Counter[_DayKey] = Counter()
    unpriced: Counter[_DayKey] = Counter()
    for row in _take(conn, dialect_of(conn).among(reservations.c.id, by_id)):
        key, settlement = (row.rule_id, row.day, row.evaluator_id), by_id[row.id]
        spent[key] += row.amount if settlement.cost is None else settlement.cost
        unpriced[key] += settlement.request.amount is None and settlement.cost is None
    for key, amount in spent.items():
        _charge(conn, key, amount, unpriced[key])


def renew(conn: sa.Connection, request_ids: Collection[str], expires_at: int) -> None:
    is_open = dialect_of(conn).among(reservations.c.id, request_ids)
    conn.execute(reservations.update().where(is_open).values(expires_at=expires_at))


def charge_abandoned(conn: sa.Connection) -> None:
    has_expired = reservations.c.expires_at < clock.now()
    if workspace_ids := conn.scalars(sa.select(reservations.c.workspace_id).where(has_expired)).all():
        _lock(conn, workspace_ids)
        amounts: defaultdict[_DayKey, int] = defaultdict(int)
        for row in _take(conn, has_expired):
            amounts[row.rule_id, row.day, row.evaluator_id] += row.amount
        for key, amount in amounts.items():
            _charge(conn, key, amount, 0)


def count_jobs(conn: sa.Connection, account: Account, jobs: int, failed: int) -> None:
    """Jobs in which the evaluator ran, whether or not that cost anything."""
    if jobs:
        _add_to_day(conn, account, _today(), jobs=jobs, failed_jobs=failed)


@dataclass
class _Balance:
    is_rule_on: bool
    is_tracked: bool
    limit: int | None
    spent: int
    reserved: int

    def take(self, request: Request) -> Answer:
        amount = request.amount
        # A deleted rule's limit goes with it, and its leased jobs must not carry on without one.
        if not self.is_rule_on and not request.is_test:
            return Answer("stopped")
        if not self.is_tracked:
            return Answer("untracked")
        limit = min((each for each in (self.limit, request.limit) if each is not None), default=None)
        if limit is not None:
            if amount is None:
                return Answer("unpriced")
            if self.spent + amount > limit:
                return Answer("over_limit", limit, self.spent)
            # Open reservations mostly settle for far less, so this job's turn may yet come.
            if self.spent + self.reserved + amount > limit:
                return Answer("wait")
        self.reserved += amount or 0
        return Answer("reserved")


def _sum_this_week(table: sa.Table, column: str) -> sa.ScalarSelect[Any]:
    this_week = (table.c.rule_id == sa.bindparam("rule_id"), table.c.day >= sa.bindparam("week"))
    return sa.select(sa.func.coalesce(sa.func.sum(table.c[column]), 0)).where(*this_week).scalar_subquery()


_BALANCE = sa.select(
    sa.exists().where(rules.c.id == sa.bindparam("rule_id"), rules.c.is_enabled),
    workspaces.c.tracks_spend,
    sa.func.coalesce(
        sa.select(rules.c.spend_limit).where(rules.c.id == sa.bindparam("rule_id")).scalar_subquery(),
        workspaces.c.default_spend_limit,
    ),
    _sum_this_week(days, "spent"),
    _sum_this_week(reservations, "amount"),
).where(workspaces.c.id == sa.bindparam("workspace_id"))


def _balance(conn: sa.Connection, account: Account, week: int) -> _Balance:
    parameters = {"rule_id": account.rule_id, "workspace_id": account.workspace_id, "week": week}
    is_rule_on, is_tracked, limit, spent, reserved = conn.execute(_BALANCE, parameters).one()
    return _Balance(is_rule_on, is_tracked, limit, int(spent), int(reserved))


def _add_to_day(
    conn: sa.Connection,
    account: Account,
    day: int,
    *,
    jobs: int = 0,
    failed_jobs: int = 0,
    held_under: int | None = None,
) -> None:
    row = vars(account) | {"day": day, "spent": 0, "unpriced_calls": 0, "held_under": held_under}
    row |= {"jobs": jobs, "failed_jobs": failed_jobs}
    changes = (
        "jobs = spend_days.jobs + excluded.jobs, failed_jobs = spend_days.failed_jobs + excluded.failed_jobs, "
        "held_under = coalesce(excluded.held_under, spend_days.held_under), "
        "rule_name = excluded.rule_name, evaluator_name = excluded.evaluator_name"
    )
    on_conflict = f"(rule_id, day, evaluator_id) DO UPDATE SET {changes}"
    bulk.insert(conn, days, list(row), [tuple(row.values())], on_conflict=on_conflict)


def _charge(conn: sa.Connection, key: _DayKey, amount: int, unpriced_calls: int) -> None:
    that_day = (column == value for column, value in zip(days.primary_key.columns, key, strict=True))
    totals = {"spent": days.c.spent + amount, "unpriced_calls": days.c.unpriced_calls + unpriced_calls}
    conn.execute(days.update().where(*that_day).values(totals))


def _take(conn: sa.Connection, condition: sa.ColumnElement[bool]) -> Sequence[sa.Row[Any]]:
    return conn.execute(reservations.delete().where(condition).returning(reservations)).all()


def _lock(conn: sa.Connection, workspace_ids: Iterable[str]) -> None:
    for workspace_id in sorted(set(workspace_ids)):
        dialect_of(conn).lock(conn, f"spend {workspace_id}")


def _today() -> int:
    return clock.now() // clock.DAY * clock.DAY
