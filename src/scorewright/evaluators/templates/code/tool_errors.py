"""True when a tool raised an error, or returned a result that is marked as one."""

from .messages import blocks_of, last_turn, messages_in
from .tools import listed, runs_of_type

ALLOWED_FAILURES = 0
IGNORED_TOOLS = ()


def perform_eval(run):
    results = [(tool["name"], has_failed(tool)) for tool in runs_of_type(run, "tool")]
    results = results or results_in(last_turn(messages_in(run["outputs"])))
    results = [(name, failed) for name, failed in results if name not in IGNORED_TOOLS]
    if not results:
        return {"tool_errors": None, "comment": "The run has no tool results."}
    # An error's own text may hold secrets, so only the tools are named.
    failures = [name for name, failed in results if failed]
    comment = f"Tool calls: {len(results)}. Failed: {listed(failures)}."
    return {"tool_errors": len(failures) > ALLOWED_FAILURES, "comment": comment}


def has_failed(tool):
    outputs = tool["outputs"] or {}
    returned = [outputs, outputs.get("output"), *messages_in(outputs)]
    return tool["status"] == "error" or any(is_error(each) for each in returned if isinstance(each, dict))


def results_in(messages):
    results = []
    for message in messages:
        if message["role"] == "tool":
            blocks = [block for block in blocks_of(message) if block.get("type") == "tool_result"]
            results += [(str(result.get("name") or "a tool"), is_error(result)) for result in blocks or [message]]
    return results


def is_error(result):
    """As LangChain, Anthropic and MCP mark one, or with an "error" field that is not empty."""
    return result.get("status") == "error" or any(result.get(name) for name in ("is_error", "isError", "error"))
