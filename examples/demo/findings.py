"""From the scores to action: the project's issues, an alert, and a queue for people. Each gives the lines to print."""

import langsmith
import workspace


def issues(client, project_id):
    workspace.post(client, "/platform/issues/scan", {"session_id": str(project_id)})
    found = langsmith.Langsmith().issues.list(session_id=project_id, status="open")
    return "\n".join(f"{len(issue.traces):>3} traces  {issue.name}" for issue in found)


def alert(client, project_id):
    """With a `channel` and a `url`, its notices would also go to Slack or a webhook."""
    watched = {"kind": "mean", "feedback_key": "grounded", "threshold": 0.9, "window_minutes": 7 * 24 * 60}
    made = workspace.post(
        client, "/platform/alerts", {"name": "Ungrounded replies", "session_id": str(project_id), **watched}
    )
    return f'"{made["name"]}" is {made["state"]}.\n{made["summary"]}'


def review(client, project_id):
    queue = client.create_annotation_queue(
        name="Doubtful replies",
        rubric_items=[{"feedback_key": "grounded", "description": "Do the facts that it found support the reply?"}],
    )
    doubtful = 'and(eq(feedback_key, "triage"), eq(feedback_value, "needs review"))'
    workspace.backfill(
        client, "Doubtful replies", project_id, filter=doubtful, add_to_annotation_queue_id=str(queue.id)
    )
    waiting = client.request_with_retries("GET", f"/annotation-queues/{queue.id}/size").json()["size"]
    return f'A rule sent {waiting} traces to "{queue.name}", to be labelled with their scores hidden.'
