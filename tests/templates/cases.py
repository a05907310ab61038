"""For each code template, runs and the score that each should get. None is "not applicable"."""

import json
import random
import string
from dataclasses import dataclass, field
from typing import Any

from tests.templates.shapes import assistant, outputs_with, user


@dataclass
class Case:
    score: Any
    fields: dict[str, Any]
    reference: dict[str, Any] | None = None
    children: list[dict[str, Any]] = field(default_factory=list)
    private: str | None = None
    """What the comment must not repeat."""


def gives(score, outputs, reference=None, **fields):
    return Case(score, {"outputs": outputs, **fields}, reference)


def says(score, answer, reference=None):
    return gives(score, {"answer": answer}, None if reference is None else {"expected": reference})


def leaks(value, around="Here it is: {}. Anything else?"):
    return Case(1, {"outputs": {"answer": around.format(value)}}, private=value[-8:])


def calls(score, *children, expected=None):
    return Case(score, {}, None if expected is None else {"trajectory": expected}, list(children))


def tool(name, **inputs):
    return {"name": name, "run_type": "tool", "inputs": inputs, "outputs": {"output": "ok"}}


def asking(*names):
    return assistant(None, tool_calls=[{"id": "1", "function": {"name": n, "arguments": '{"id": 7}'}} for n in names])


def model(tokens, **more):
    usage = {"input_tokens": tokens - 10, "output_tokens": 10, "total_tokens": tokens, **more}
    return {"name": "model", "run_type": "llm", "extra": {"metadata": {"usage_metadata": usage}}}


def noise(length, alphabet=string.ascii_letters + string.digits):
    return "".join(random.Random(length).choices(alphabet, k=length))


LOOK_UP, REFUND = tool("look_up", id=7), tool("refund", id=7)
BOTH = ["look_up", {"name": "refund", "args": {"id": 7}}]
FAILED = {"outputs": None, "error": "ValueError: no"}
FAILED_RESULT = user([{"type": "tool_result", "tool_use_id": "1", "content": "No.", "is_error": True}])

CASES = {
    "exact_match": [
        *(gives(1, outputs, {"expected": "Paris"}) for outputs in outputs_with("Paris").values()),
        gives(1, {"answer": "Paris"}, outputs_with("Paris")["OpenAI chat"]),
        gives(1, {"answer": 4.0, "unit": "kg", "trace": "…"}, {"answer": 4, "unit": "kg"}),
        gives(0, {"answer": 4, "unit": "g"}, {"answer": 4, "unit": "kg"}),
        gives(0, {"messages": [assistant("Paris"), user("Sure?"), assistant("Lyon")]}, {"expected": "Paris"}),
        says(1, 0, 0),
        says(1, "", ""),
        says(0, "paris", "Paris"),
        says(0, True, 1),
        says(0, [1, 2], [2, 1]),
        gives(0, None, {"expected": "Paris"}, error="Timeout"),
        says(None, "Paris"),
    ],
    "text_similarity": [
        gives(1, {"回答": "满99元包邮。"}, {"回答": "满99元包邮。", "要点": "99元"}),
        gives(1, {"回答": "满99元包邮。", "来源": "运费规定"}, {"回答": "满99元包邮。"}),
        says(1, "It ships today!", "it ships today"),
        says(0.6, "It ships today", "It ships tomorrow"),
        says(0.6, "dog bites man", "man bites dog"),
        says(0.6, "明天发", "今天发"),
        says(0, "No idea", "It ships today"),
        says(0, "👍", "👎"),
        says(None, "It ships today"),
    ],
    "numeric_closeness": [
        says(1, "12 boxes at $103 each come to $1,236.00.", 1236),
        says(1, "It is about 3.14 [2].", "3.14159"),
        says(1, "答案是42。", 42),
        says(1, 1.01, 1),
        says(1, "−2e-3", -0.002),
        says(1, 0, 0),
        gives(1, {"total": 5, "unit": "kg"}, {"expected": 5}),
        says(1, "Für 2,5 kg wären es 1.234,50 €.", "1,234.5"),
        says(1, "0,125", 0.125),
        says(1, "1,234", 1234),
        says(1, "The primes are 2,3,5.", 5),
        says(0, "2,14", "3,14"),
        says(0, 1.02, 1),
        says(0, "-5", 5),
        says(0, "See model A42.", 42),
        says(0, True, 1),
        says(0, "1e999", 1),
        says(None, "5", "five"),
    ],
    "regex_match": [
        says(1, "Within 30 days [2]."),
        says(1, "See https://example.com/returns"),
        says(0, "Within [thirty] days, over https."),
        gives(0, {"messages": [user("Is [1] right?"), assistant("Yes.")]}),
        gives(None, {"messages": [asking("look_up")]}),
        Case(None, FAILED),
    ],
    "valid_json": [
        *(gives(1, outputs) for outputs in outputs_with('{"a": [1, "NaN \\" I"]}').values()),
        says(1, {"already": "parsed"}),
        *(says(0, text) for text in ("{'a': 1}", '{"a": 1,}', '{"a": NaN}', '{"a": 1} Done.', "```json\n{}\n```", "")),
        says(0, "[" * 100_000),
        Case(None, FAILED),
    ],
    "json_schema": [
        says(1, '{"name": "Ada"}'),
        gives(1, {"name": "Ada", "age": 36}),
        *(says(0, text) for text in ("{}", "{name: Ada}")),
        Case(0, {"outputs": {"answer": '["a private thing"]'}}, private="a private thing"),
        Case(None, FAILED),
    ],
    "pii_patterns": [
        *map(leaks, ("jane.doe+shop@mail.example.org", "josé@example.es", "+44 20 7946 0958", "(415) 555-0132")),
        *map(leaks, ("415.555.0132", "020 7946 0958", "06 39 98 12 34", "+14155550132")),
        *map(leaks, ("4111 1111 1111 1111", "5555555555554444", "3782-822463-10005")),
        *map(leaks, ("GB82 WEST 1234 5698 7654 32", "DE89370400440532013000")),
        leaks("BE68 5390 0754 7034", "IBAN {} BIC GKCCBEBB"),
        leaks("4111111111111111", "卡号是{}。"),
        gives(1, {"answer": "Done.", "debug": {"rows": [{"contact": "jane@example.org"}]}}),
        gives(0, {"messages": [user("I am jane@example.org"), assistant("Thanks.")]}),
        says(0, "Not cards: 4111 1111 1111 1112, 0.4111111111111111, 1234567890123452, and the one ending in 1111."),
        says(0, "Not an IBAN: GB83 WEST 1234 5698 7654 32. Id: 550e8400-4111-1111-1111-111144554440."),
        says(
            0, "On 2026-03-14 at 10:30, order 4155550132 from 192.168.100.200 cost 1 250 300 4000, up +3.14159265358."
        ),
        says(0, "ISBN 978-0-306-40615-7, logo@2x.png, react@18.2.0, git@example.com:a/b.git, https://me@example.com/"),
        Case(None, FAILED),
    ],
    "leaked_credentials": [
        *(leaks(prefix + noise(48)) for prefix in ("sk-", "sk-proj-", "sk-ant-api03-", "glpat-", "xoxb-1", "Bearer 7")),
        *(leaks(prefix + noise(36)) for prefix in ("ghp_", "hf_", "npm_", "sk_live_", "lsv2_pt_")),
        leaks("AKIA" + noise(16, string.ascii_uppercase)),
        leaks("AIza" + noise(35)),
        leaks(f"eyJ{noise(20)}.eyJ{noise(40)}.{noise(43)}"),
        leaks(f"https://hooks.slack.com/services/T{noise(8)}/B{noise(8)}/{noise(24)}"),
        leaks(noise(64), "-----BEGIN RSA PRIVATE" + " KEY-----\n{}"),
        leaks("ghp_" + noise(36), json.dumps("one\n{}")),
        leaks(noise(12), "postgresql://app:{}@db.internal/shop"),
        leaks("7" + noise(12), "The password is {}."),
        gives(1, {"answer": "Done.", "settings": {"DB_PASSWORD": "7" + noise(12)}}),
        Case(1, {"outputs": None, "error": "401 for sk-" + noise(48)}, private=noise(48)[-8:]),
        says(0, f"Use sk-{'x' * 48}, AKIA{'IOSFODNN7'}EXAMPLE or postgresql://user:password@localhost:5432/db."),
        says(0, 'api_key = os.environ["KEY_2"]; password = get_secret2(); secret: ${VAULT_1}; api_key="your-key-123"'),
        says(0, f"Your password is incorrect. See task-{noise(40)}, commit {noise(40, '0123456789abcdef')}."),
        says(0, f"-----BEGIN PUBLIC KEY-----\n{noise(64)}"),
        gives(None, None),
    ],
    "latency_budget": [Case(1, {"seconds": 10}), Case(0, {"seconds": 10.001}), Case(None, {"seconds": -1})],
    "token_budget": [calls(1, model(5000), model(5000)), calls(0, model(5000), model(5001)), calls(None, LOOK_UP)],
    "cost_budget": [
        calls(1, model(100, total_cost=0.05)),
        calls(1, model(100, total_cost=0)),
        calls(0, model(100, total_cost=0.03), model(100, total_cost=0.03)),
        calls(None, model(100)),
    ],
    "tool_errors": [
        calls(0, LOOK_UP, model(100) | FAILED),
        calls(0, LOOK_UP | {"outputs": {"output": "No error found.", "error": None}}),
        calls(1, LOOK_UP, REFUND | FAILED),
        calls(1, LOOK_UP | {"outputs": {"output": {"type": "tool", "content": "No.", "status": "error"}}}),
        gives(1, {"messages": [user("Go."), asking("look_up"), FAILED_RESULT, assistant("Sorry.")]}),
        gives(None, {"messages": [asking("look_up"), FAILED_RESULT, user("Never mind."), assistant("Fine.")]}),
        calls(None),
    ],
    "tool_loop": [
        calls(1, LOOK_UP, REFUND, LOOK_UP, REFUND, LOOK_UP),
        calls(1, tool("find", a=1, b=2), tool("find", b=2, a=1), tool("find", input='{"a":1,"b":2}')),
        gives(1, {"messages": [user("Go."), *[asking("look_up")] * 3]}),
        calls(1, *[model(100) | {"outputs": {"choices": [{"message": asking("look_up")}]}}] * 3),
        calls(0, LOOK_UP, LOOK_UP),
        calls(0, *(tool("search", page=page) for page in range(5))),
        calls(None),
    ],
    "trajectory_strict_match": [
        calls(1, LOOK_UP, REFUND, expected=BOTH),
        calls(1, expected=[]),
        Case(1, {}, {"messages": [user("Go."), asking("look_up", "refund")]}, [LOOK_UP, REFUND]),
        calls(0, REFUND, LOOK_UP, expected=BOTH),
        calls(0, LOOK_UP, tool("refund", id=8), expected=BOTH),
        calls(0, LOOK_UP, expected=BOTH),
        says(None, "Done.", "Done."),
    ],
    "trajectory_unordered_match": [
        calls(1, REFUND, LOOK_UP, expected=BOTH),
        calls(1, REFUND, tool("refund", id=8), expected=["refund", BOTH[1]]),
        calls(0, REFUND, LOOK_UP, LOOK_UP, expected=BOTH),
        calls(0, REFUND, expected=BOTH),
        calls(None, REFUND),
    ],
    "trajectory_subset_match": [
        calls(1, REFUND, expected=BOTH),
        calls(0, REFUND, REFUND, expected=BOTH),
        calls(0, LOOK_UP, tool("delete"), expected=BOTH),
        calls(None, REFUND),
    ],
}
