"""True when the run took at most MAX_SECONDS, from its start to its end."""

from datetime import datetime

MAX_SECONDS = 10


def perform_eval(run):
    if not run.get("start_time") or not run.get("end_time"):
        return {"within_latency_budget": None, "comment": "The run has no start and end."}
    seconds = (datetime.fromisoformat(run["end_time"]) - datetime.fromisoformat(run["start_time"])).total_seconds()
    if seconds < 0:
        return {"within_latency_budget": None, "comment": "The run ends before it starts."}
    return {"within_latency_budget": seconds <= MAX_SECONDS, "comment": f"Took {seconds:g} s, of {MAX_SECONDS:g} s."}
