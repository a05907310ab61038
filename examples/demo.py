"""Starts a throwaway server, attaches three evaluators, runs the support bot, and prints its scores."""

import asyncio
import os
import re
import secrets
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager

import langsmith
import support_bot
from rich.console import Console
from rich.table import Table

PROJECT = "support-bot"
ROOTS = "eq(is_root, true)"

GROUNDED = """
def perform_eval(run):
    words = run["outputs"]["messages"][-1]["content"].lower().split()
    facts = " ".join(run["outputs"]["facts"]).lower().split()
    return {"grounded": sum(word in facts for word in words) / len(words)}
"""
TOOLS_WORKED = """
function performEval(run) {
    const tools = run.child_runs.filter((child) => child.run_type === "tool");
    return tools.length ? { tools_worked: tools.every((tool) => !tool.error) } : null;
}
"""
TRIAGE = """
def perform_eval(run):
    return {"triage": "fine" if run["feedback_stats"]["grounded"]["avg"] > 0.5 else "needs review"}
"""
EVALUATORS = {
    "grounded": ({"code": GROUNDED}, {"filter": ROOTS}),
    "tools_worked": ({"code": TOOLS_WORKED, "language": "javascript"}, {"filter": ROOTS}),
    # Chained: it runs once the first has given its score.
    "triage": ({"code": TRIAGE}, {"filter": 'has(feedback_key, "grounded")', "include_extended_stats": True}),
}


@contextmanager
def server():
    key = secrets.token_urlsafe()
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("SCOREWRIGHT_")}
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "scorewright", "serve", "--port", "0", "--data-dir", folder]
        environment = inherited | {"SCOREWRIGHT_API_KEY": key}
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield re.search(r"http://[\d.:]+\d", process.stdout.readline())[0], key
            finally:
                process.terminate()


def attach_evaluators(client, project):
    async def create():
        return [
            await client.evaluators.create(name=name, type="code", code_evaluator=definition)
            for name, (definition, _) in EVALUATORS.items()
        ]

    rules = langsmith.Langsmith().evaluators
    return [
        rules.create_rule(
            display_name=name, session_id=str(project.id), evaluator_id=made.evaluator.id, sampling_rate=1, **settings
        )
        for made, (name, (_, settings)) in zip(asyncio.run(create()), EVALUATORS.items(), strict=True)
    ]


def wait_for_scores(client, project, rules):
    def logged(rule):
        return len(client.request_with_retries("GET", f"/runs/rules/{rule.id}/logs").json())

    deadline = time.monotonic() + 60
    while any(logged(rule) < len(support_bot.QUESTIONS) for rule in rules):
        if time.monotonic() > deadline:
            sys.exit("The runs were not scored within a minute.")
        time.sleep(0.1)
    selects = ["INPUTS", "OUTPUTS", "FEEDBACK_STATS"]
    return list(langsmith.Langsmith().runs.query_v2(project_ids=[str(project.id)], is_root=True, selects=selects))


def show(runs):
    def cell(stats):
        return "–" if stats is None else next(iter(stats.values), None) or f"{stats.avg:.2f}"

    table = Table("Question", "Answer", *EVALUATORS)
    for run in reversed(runs):
        texts = (side["messages"][-1]["content"] for side in (run.inputs, run.outputs))
        table.add_row(*texts, *(cell(run.feedback_stats.get(key)) for key in EVALUATORS))
    Console().print(table)


def main():
    with server() as (url, key):
        for name in [name for name in os.environ if name.startswith(("LANGSMITH_", "LANGCHAIN_"))]:
            del os.environ[name]
        os.environ.update(
            LANGSMITH_ENDPOINT=url,
            LANGCHAIN_BASE_URL=url,
            LANGSMITH_API_KEY=key,
            LANGSMITH_TRACING="true",
            LANGSMITH_PROJECT=PROJECT,
        )
        client = langsmith.Client()
        project = client.create_project(PROJECT)
        rules = attach_evaluators(client, project)
        support_bot.main()
        show(wait_for_scores(client, project, rules))


if __name__ == "__main__":
    main()
