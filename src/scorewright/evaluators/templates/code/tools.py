"""Helpers: the tool calls that a run made, and those that a reference expects. A call is a name and its arguments."""

import json

from .messages import blocks_of, last_turn, messages_in

# Where a reference lists its calls: as names, as objects with "name" and "args", or as chat messages.
REFERENCE_FIELDS = ("trajectory", "tool_calls", "tools", "expected_tools", "steps")


def runs_of_type(run, run_type):
    """At any depth, in order of their start. One that is traced twice, inside itself, counts once."""
    found, pending = [], [(run, None)]
    while pending:
        each, outer_name = pending.pop()
        is_wanted = each.get("run_type") == run_type
        if is_wanted and each["name"] != outer_name:
            found.append(each)
        pending.extend((child, each["name"] if is_wanted else None) for child in reversed(each.get("child_runs") or []))
    return sorted(found, key=lambda each: each["start_time"].removesuffix("Z"))


def calls_made(run):
    """From the tool runs. Where tools are not traced, from the messages that the run or its models returned."""
    if tools := runs_of_type(run, "tool"):
        return [(tool["name"], arguments_of(tool["inputs"])) for tool in tools]
    calls = calls_in(last_turn(messages_in(run["outputs"])))
    return calls or [call for model in runs_of_type(run, "llm") for call in calls_in(messages_in(model["outputs"]))]


def calls_expected(example):
    """None if the reference does not say. Arguments that it leaves out are None, and match any."""
    reference = (example or {}).get("outputs") or {}
    for name in REFERENCE_FIELDS:
        items = reference.get(name)
        if isinstance(items, list) and not messages_in(items):
            return [read_call(item if isinstance(item, dict) else {"name": item}) for item in items]
        if messages := messages_in(items):
            return calls_in(last_turn(messages))
    messages = messages_in(reference)
    return calls_in(last_turn(messages)) if messages else None


def calls_in(messages):
    calls = []
    for message in messages:
        # LangChain keeps Anthropic's blocks beside its own list of the same calls.
        blocks = [block for block in blocks_of(message) if block.get("type") in ("tool_use", "tool_call")]
        calls += [read_call(call) for call in message.get("tool_calls") or blocks if isinstance(call, dict)]
    return calls


def read_call(call):
    fields = call["function"] if isinstance(call.get("function"), dict) else call
    given = [fields[name] for name in ("arguments", "args", "input", "inputs") if fields.get(name) is not None]
    return str(fields.get("name") or fields.get("tool")), arguments_of(given[0]) if given else None


def arguments_of(value):
    """As text that is the same for the same arguments, however they were spaced or ordered."""
    # A tracer puts arguments that it was given as text under "input".
    if isinstance(value, dict) and list(value) == ["input"]:
        value = value["input"]
    if isinstance(value, str):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            return value
    return json.dumps(value, sort_keys=True)


def calls_to_compare(run, example, compare_arguments):
    expected = calls_expected(example)
    if expected and not compare_arguments:
        expected = [(name, None) for name, _ in expected]
    return calls_made(run), expected


def unpaired(made, expected):
    """The names of the calls that were not expected, and of those that were not made."""
    waiting = {}
    for call in expected:
        waiting[call] = waiting.get(call, 0) + 1
    extra = []
    for name, arguments in made:
        call = (name, arguments) if waiting.get((name, arguments)) else (name, None)
        if waiting.get(call):
            waiting[call] -= 1
        else:
            extra.append(name)
    return extra, [call[0] for call, count in waiting.items() for _ in range(count)]


def listed(names):
    return ", ".join(names[:10]) + (f" and {len(names) - 10} more" if len(names) > 10 else "") if names else "none"
