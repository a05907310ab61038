"""Audits a lenient evaluator, and checks a better draft of it against the labels.

Nobody is here to review, so a script gives the labels, and each one says so.
"""

import workspace

# It takes any reply that is not an apology for an answer, so it passes those that the bot made up.
ANSWERED = """\
def perform_eval(run):
    is_apology = "sorry" in run["outputs"]["messages"][-1]["content"].lower()
    comment = "The reply is an apology." if is_apology else "The reply is not an apology."
    return {"key": "answered", "score": not is_apology, "comment": comment}
"""
DRAFT = """\
def perform_eval(run):
    return {"answered": bool(run["outputs"]["facts"])}
"""
QUESTION = "Did the bot answer from facts that it looked up?"
NOTE = "Labelled by the demo's script, not by a person."
DRAWN, LABELLED = 70, 60


def run(client, project_id):
    """Gives the raw and the corrected rate, and leaves a few runs waiting on the Review page."""

    def call(method, path, **options):
        return client.request_with_retries(method, path, **options).json()

    definition = {"name": "Answered", "code_evaluator": {"code": ANSWERED}}
    evaluator = workspace.post(client, "/platform/evaluators", definition)["evaluator"]
    workspace.backfill(client, "Answered", project_id, evaluator_id=evaluator["id"], **workspace.ROOTS)

    body = {"evaluator_id": evaluator["id"], "session_id": str(project_id), "size": DRAWN}
    audit = workspace.post(client, "/platform/audits", body)
    client.update_annotation_queue(
        audit["id"], description=f"The demo's script gave the first {LABELLED} labels.", rubric_instructions=QUESTION
    )
    for queued in call("GET", f"/annotation-queues/{audit['id']}/runs", params={"limit": LABELLED}):
        outputs = queued["outputs"]
        is_answered = bool(outputs["facts"]) and outputs["messages"][-1]["content"] == " ".join(outputs["facts"])
        path = f"/platform/annotation-queues/{audit['id']}/items/{queued['queue_run_id']}/review"
        call("PUT", path, json={"labels": {"answered": is_answered}, "note": NOTE})

    found = call("GET", f"/platform/audits/{audit['id']}")
    draft = {"evaluator_id": evaluator["id"], "code_evaluator": {"code": DRAFT}}
    aligned = workspace.post(client, "/platform/evaluators/align", draft)
    before, after = (aligned[name]["agreement"] for name in ("before", "after"))
    rate, low, high = (found["corrected"][name] for name in ("rate", "low", "high"))
    return (
        f'"Answered" passes {found["raw_rate"]:.0%} of {found["covered"]} traces.\nCorrected by {found["labelled"]} '
        f"labels on a random sample, the rate is {rate:.0%} (95% interval {low:.0%} to {high:.0%}).\n"
        f"A stricter draft agrees with {after:.0%} of the labels, and the saved version with {before:.0%} "
        f"(p = {aligned['change']['p_value']:.2g}).\n"
        "A script gave the labels, in place of a person."
    )
