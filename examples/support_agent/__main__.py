"""Lets customers talk to the agent, attaches evaluators, and prints its recurring problems."""

import time
import uuid
from datetime import UTC, datetime

import agent
import langsmith

PROJECT = "support-agent"
ORDERS = range(1001, 1041)
TEMPLATES = ("tool_errors", "tool_loop", "perceived_error_tuned", "task_completion")
SPEND_LIMIT = {"limit_usd": 0.5, "window": "weekly"}
PENDING = ("before_rule", "waiting_for_trace", "waiting_for_thread", "queued", "running")

client = langsmith.Client()


def call(method, path, body=None):
    return client.request_with_retries(method, path, json=body).json()


def converse(support, order):
    """Returns the id of the last turn's run."""
    # By default, LangGraph lets a model that keeps calling tools go on for thousands of steps.
    thread = {"configurable": {"thread_id": str(uuid.uuid4())}, "recursion_limit": 20}
    request = f"Please refund order {order}." if order % 2 else f"Where is my order {order}?"
    state = support.invoke({"messages": [("user", request)]}, thread)
    has_failed = any(message.type == "tool" and message.status == "error" for message in state["messages"])
    reply = "No, that's wrong. I have the receipt right here." if has_failed else "Great, thank you."
    run_id = langsmith.uuid7()
    support.invoke({"messages": [("user", reply)]}, thread | {"run_id": run_id})
    return run_id


def attach(project_id, since):
    """Returns the project's rules. Those of an earlier run are kept."""
    rules = call("GET", f"/runs/rules?session_id={project_id}")
    gallery = call("GET", f"/platform/evaluators/templates?session_id={project_id}")["templates"]
    for template in gallery:
        name = template["name"]
        if template["id"] not in TEMPLATES or any(rule["display_name"] == name for rule in rules):
            continue
        if template["unusable_reason"]:
            print(f"Leaving out {name}. {template['unusable_reason']}")
            continue
        evaluator = call("POST", "/platform/evaluators", {"template": template["id"]})["evaluator"]
        rule = {"display_name": name, "session_id": project_id, "evaluator_id": evaluator["id"], "sampling_rate": 1}
        # The judge is the only one that costs anything.
        limit = {"spend_limit": SPEND_LIMIT} if template["id"] == "task_completion" else {}
        rules.append(call("POST", "/runs/rules", rule | template["rule"] | limit | {"backfill_from": since}))
    return rules


def wait_for(rule, run_id):
    while call("GET", f"/runs/rules/{rule['id']}/explain?run_id={run_id}")["status"] in PENDING:
        time.sleep(0.2)


started = datetime.now(UTC).isoformat()
project_id = str(client.create_project(PROJECT, upsert=True).id)
# A thread is scored once it is idle, which by default takes ten minutes.
call("PATCH", f"/sessions/{project_id}", {"thread_idle_seconds": 2})

support = agent.build()
with langsmith.tracing_context(client=client, project_name=PROJECT):
    last_turns = [converse(support, order) for order in ORDERS]
client.flush()

for rule in attach(project_id, started):
    for run_id in last_turns:
        wait_for(rule, run_id)
for key, stats in client.read_project(project_id=project_id, include_stats=True).feedback_stats.items():
    print(f"{key}: {stats['avg']:.0%} of {stats['n']}")

print("\nRecurring problems, the worst first:")
for issue in call("POST", "/platform/issues/scan", {"session_id": project_id})["issues"]:
    print(f"{issue['trace_count']:4} traces  {issue['name']}\n{'':13}{issue['traces'][0]['comment']}")
