"""Tokens and costs: reading what a run reports, pricing it, and counting each model call once."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from scorewright.traces.run import Run, Usage
from scorewright.workspaces.prices import NANO_PER_USD, Price

TOKEN_FIELDS = ("prompt_tokens", "completion_tokens", "total_tokens")
COST_FIELDS = ("prompt_cost", "completion_cost", "total_cost")
DETAIL_FIELDS = ("prompt_token_details", "completion_token_details", "prompt_cost_details", "completion_cost_details")

_SIDES = {"input": "prompt", "output": "completion"}
_OPENAI_DETAILS = {"cached_tokens": "cache_read", "reasoning_tokens": "reasoning", "audio_tokens": "audio"}
# Far beyond any real call, and low enough that sums fit a 64-bit column.
_MAX_AMOUNT = 10**15
_MAX_SUM = 2**62


def reported(metadata: Mapping[str, Any], outputs: Mapping[str, Any], *, is_model_call: bool) -> Usage | None:
    """What the run says it used, wherever its SDK or framework put that."""
    given = metadata.get("usage_metadata") or outputs.get("usage_metadata")
    if not given and is_model_call:
        given = _dig(outputs, "generations", 0, 0, "message", "kwargs", "usage_metadata") or _from_provider(
            outputs.get("usage") or _dig(outputs, "llm_output", "token_usage")
        )
    if not isinstance(given, dict):
        return None
    usage: Usage = {}
    for side, name in (*_SIDES.items(), ("total", "total")):
        _put(usage, f"{name}_tokens", given.get(f"{side}_tokens"), 1)
        _put(usage, f"{name}_cost", given.get(f"{side}_cost"), NANO_PER_USD)
    for side, name in _SIDES.items():
        for unit, scale in (("token", 1), ("cost", NANO_PER_USD)):
            if isinstance(details := given.get(f"{side}_{unit}_details"), dict):
                for kind, amount in details.items():
                    _put(usage, f"{name}_{unit}_details.{kind}", amount, scale)
    for unit in ("tokens", "cost"):
        if f"total_{unit}" not in usage and (f"prompt_{unit}" in usage or f"completion_{unit}" in usage):
            usage[f"total_{unit}"] = usage.get(f"prompt_{unit}", 0) + usage.get(f"completion_{unit}", 0)
    return usage or None


def priced(usage: Usage, find_price: Callable[[], Price | None]) -> Usage:
    """Add costs, unless the run sent its own or its model has no price."""
    if "total_cost" in usage or not ("prompt_tokens" in usage or "completion_tokens" in usage):
        return usage
    price = find_price()
    if price is None:
        return usage
    costs: Usage = {}
    for side, name in _SIDES.items():
        details = _details(usage, f"{name}_token_details")
        costs[f"{name}_cost"], by_type = price.cost(
            side, usage.get(f"{name}_tokens", 0), details, usage.get("prompt_tokens", 0)
        )
        costs.update({f"{name}_cost_details.{kind}": cost for kind, cost in by_type.items()})
    return usage | costs | {"total_cost": costs["prompt_cost"] + costs["completion_cost"]}


def total(run: Run) -> Usage:
    """The run's usage with its descendants'."""
    own, below = run.own_usage, run.child_usage
    if not own or not below:
        return own or below or {}
    # A chain or agent that reports tokens above a model call is passing them on. So is a model call with equal ones.
    repeats = (
        own.get("total_tokens")
        and below.get("total_tokens")
        and (run.run_type != "llm" or own["total_tokens"] == below["total_tokens"])
    )
    if not repeats:
        return add([own, below])
    # Often only the outer run names the model, and so has a cost.
    return own | below if own["total_tokens"] == below["total_tokens"] else below


def add(usages: Iterable[Usage], *, minus: Usage | None = None) -> Usage:
    result: Usage = {}
    for usage in usages:
        for name, amount in usage.items():
            result[name] = result.get(name, 0) + amount
    for name, amount in (minus or {}).items():
        result[name] = result.get(name, 0) - amount
    return result


def set_columns(run: Run, usage: Usage) -> None:
    for name in TOKEN_FIELDS:
        setattr(run, name, min(usage.get(name, 0), _MAX_SUM))
    for name in COST_FIELDS:
        setattr(run, name, min(usage[name], _MAX_SUM) if name in usage else None)


def fields(usage: Usage) -> dict[str, Any]:
    """Under LangSmith's names, with costs in dollars."""
    shown: dict[str, Any] = {name: usage.get(name, 0) for name in TOKEN_FIELDS}
    shown |= {name: usage[name] / NANO_PER_USD if name in usage else None for name in COST_FIELDS}
    for name in DETAIL_FIELDS:
        details = _details(usage, name)
        shown[name] = ({k: v / NANO_PER_USD for k, v in details.items()} if "cost" in name else details) or None
    return shown


def _details(usage: Usage, field: str) -> dict[str, int]:
    return {name[len(field) + 1 :]: amount for name, amount in usage.items() if name.startswith(field)}


def _put(usage: Usage, name: str, amount: object, scale: int) -> None:
    if isinstance(amount, int | float) and not isinstance(amount, bool) and 0 <= amount * scale <= _MAX_AMOUNT:
        usage[name] = round(amount * scale)


def _from_provider(usage: object) -> dict[str, Any] | None:
    """OpenAI's or Anthropic's own usage object, which a traced function returns along with the reply."""
    if not isinstance(usage, dict):
        return None
    given: dict[str, Any] = {"total_tokens": usage.get("total_tokens")}
    for side, name in _SIDES.items():
        given[f"{side}_tokens"] = usage.get(f"{side}_tokens", usage.get(f"{name}_tokens"))
        details = usage.get(f"{side}_tokens_details") or usage.get(f"{name}_tokens_details")
        given[f"{side}_token_details"] = {new: _dig(details, old) for old, new in _OPENAI_DETAILS.items()}
    # Anthropic alone leaves cached tokens out of the input count.
    for kind in ("cache_read", "cache_creation"):
        if isinstance(cached := usage.get(f"{kind}_input_tokens"), int) and isinstance(usage.get("input_tokens"), int):
            given["input_token_details"][kind] = cached
            given["input_tokens"] += cached
    return given


def _dig(value: Any, *path: str | int) -> Any:
    try:
        for step in path:
            value = value[step]
    except (LookupError, TypeError):
        return None
    return value
