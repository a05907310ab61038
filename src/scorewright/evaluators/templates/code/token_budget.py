"""True when the run and all below it used at most MAX_TOKENS. The rule needs extended stats."""

MAX_TOKENS = 10_000
COUNTED = "total_tokens"  # or "prompt_tokens", or "completion_tokens"


def perform_eval(run):
    if COUNTED not in run:
        return {"within_token_budget": None, "comment": "Turn on include_extended_stats in the rule to count tokens."}
    if not run["total_tokens"]:
        return {"within_token_budget": None, "comment": "The run reports no tokens."}
    tokens = run[COUNTED]
    return {"within_token_budget": tokens <= MAX_TOKENS, "comment": f"Used {tokens:,} tokens, of {MAX_TOKENS:,}."}
