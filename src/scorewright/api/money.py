"""Dollars on the wire, and nano-dollars inside."""

from decimal import Decimal
from typing import Any, Literal

from pydantic import Field

from scorewright.api.wire import Body
from scorewright.workspaces.prices import NANO_PER_USD
from scorewright.workspaces.prices import to_usd as to_usd


class SpendLimit(Body):
    limit_usd: Decimal = Field(ge=0, le=10**9, allow_inf_nan=False)
    window: Literal["weekly", "WEEKLY"] = "weekly"

    @property
    def amount(self) -> int:
        return int(self.limit_usd * NANO_PER_USD)


def to_text(usd: Decimal | float) -> str:
    """Without an exponent."""
    return f"{Decimal(str(usd)).normalize():f}"


def limit_as_text(amount: int | None) -> dict[str, Any] | None:
    """As rules show it."""
    return None if amount is None else {"limit_usd": to_text(Decimal(amount) / NANO_PER_USD), "window": "weekly"}


def limit_with_use(amount: int | None, spent: int) -> dict[str, Any] | None:
    """As evaluators and spend reports show it."""
    if amount is None:
        return None
    return {"limit_usd": to_usd(amount), "window": "weekly", "utilization_pct": 100 * spent / amount if amount else 100}
