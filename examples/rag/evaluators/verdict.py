def perform_eval(run):
    if not run["feedback_stats"]["grounded"]["avg"]:
        return {"verdict": "unsupported"}
    retrieved = [
        document["metadata"]["id"]
        for child in run["child_runs"]
        if child["run_type"] == "retriever"
        for document in child["outputs"]["documents"]
    ]
    is_cited = any(f"[{name}]" in run["outputs"]["output"] for name in retrieved)
    return {"verdict": "good" if is_cited else "uncited"}
