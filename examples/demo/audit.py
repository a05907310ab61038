"""Audits a lenient evaluator. Nobody is here to review, so a script gives the labels, and each one says so."""

import time

import workspace

# It takes any reply that is not an apology for an answer, so it passes those that the bot made up.
ANSWERED = """\
def perform_eval(run):
    is_apology = "sorry" in run["outputs"]["messages"][-1]["content"].lower()
    comment = "The reply is an apology." if is_apology else "The reply is not an apology."
    return {"key": "answered", "score": not is_apology, "comment": comment}
"""
QUESTION = "Did the bot answer from facts that it looked up?"
NOTE = "Labelled by the demo's script, not by a person."
DRAWN, LABELLED = 70, 60


def run(client, project_id):
    """Prints the raw and the corrected rate, and leaves a few runs waiting on the Review page."""

    def call(method, path, **options):
        return client.request_with_retries(method, path, **options).json()

    definition = {"name": "Answered", "code_evaluator": {"code": ANSWERED}}
    evaluator = workspace.post(client, "/platform/evaluators", definition)["evaluator"]
    place = {"evaluator_id": evaluator["id"], "session_id": str(project_id)}
    scope = {"filter": "is_root:true AND status:success", "backfill_from": "2020-01-01"}
    rule = workspace.post(client, "/runs/rules", {"display_name": "Answered", **place, **scope})
    while call("GET", f"/runs/rules/{rule['id']}")["backfill_status"] == "running":
        time.sleep(0.2)

    audit = workspace.post(client, "/platform/audits", place | {"size": DRAWN})
    client.update_annotation_queue(
        audit["id"], description=f"The demo's script gave the first {LABELLED} labels.", rubric_instructions=QUESTION
    )
    for queued in call("GET", f"/annotation-queues/{audit['id']}/runs", params={"limit": LABELLED}):
        outputs = queued["outputs"]
        is_answered = bool(outputs["facts"]) and outputs["messages"][-1]["content"] == " ".join(outputs["facts"])
        path = f"/platform/annotation-queues/{audit['id']}/items/{queued['queue_run_id']}/review"
        call("PUT", path, json={"labels": {"answered": is_answered}, "note": NOTE})

    found = call("GET", f"/platform/audits/{audit['id']}")
    rate, low, high = (found["corrected"][name] for name in ("rate", "low", "high"))
    print(
        f'"Answered" passes {found["raw_rate"]:.0%} of {found["covered"]} traces. Corrected by {found["labelled"]} '
        f"labels on a random sample, the rate is {rate:.0%} (95% interval {low:.0%} to {high:.0%}). "
        "A script gave the labels, in place of a person."
    )
