"""True when the run and all below it cost at most MAX_USD. The rule needs extended stats."""

MAX_USD = 0.05


def perform_eval(run):
    if "total_cost" not in run:
        return {"within_cost_budget": None, "comment": "Turn on include_extended_stats in the rule to read costs."}
    if run["total_cost"] is None:
        return {"within_cost_budget": None, "comment": "The run reports no usage, or its model has no known price."}
    cost = float(run["total_cost"])
    return {"within_cost_budget": cost <= MAX_USD, "comment": f"Cost ${cost:.6f}, of ${MAX_USD:g}."}
