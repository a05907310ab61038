"""Credentials are never shown, and go only where an admin sent them."""

import langsmith
import pytest

from scorewright.workspaces.tables import connections, secrets
from tests.support.judging import connect, judge
from tests.support.provider import API_KEY, Fault, MockProvider

PATH = "/platform/connections"
SCHEMA = {"type": "object", "properties": {"ok": {"type": "boolean"}}}


def inline(ws, model, status=None):
    structured = {"prompt": [["human", "{{output}}"]], "schema": SCHEMA, "model": model}
    body = {"display_name": "x", "session_id": ws.project(), "evaluators": [{"structured": structured}]}
    return ws.post("/runs/rules", body, status=status)


def chat_model(kind="ChatOpenAI", **settings):
    key = {"lc": 1, "type": "secret", "id": ["OPENAI_API_KEY"]}
    return {"lc": 1, "type": "constructor", "id": ["langchain", kind], "kwargs": {"openai_api_key": key, **settings}}


def put_secret(ws, *hosts, value=API_KEY, status=None):
    body = {"value": value, "configs": [{"host_pattern": host.removeprefix("http://")} for host in hosts]}
    return ws.call("PUT", "/workspaces/current/secrets/OPENAI_API_KEY", body, status=status)


def test_credentials_are_encrypted_and_appear_in_no_reply_or_log(ws, provider, caplog):
    replies = [connect(ws, provider, headers={"x-gateway-token": "gateway-secret"}), put_secret(ws)]
    rule = ws.rule(judge(ws))
    provider.answer = lambda request: Fault(400, f"Bad request from {request.headers}")
    ws.add_run()
    ws.settle()
    replies += [ws.get(PATH), ws.post(f"{PATH}/default/test"), ws.logs(rule), ws.get("/workspaces/current/secrets")]
    replies.append(ws.post(PATH, {"name": "x", "provider": "nope", "model": "m", "api_key": API_KEY}, status=400))
    with ws.server.db.read() as conn:
        stored = [conn.execute(table.select()).all() for table in (connections, secrets)]

    assert provider.requests[0].headers["x-gateway-token"] == "gateway-secret"
    assert "Bad request" in ws.logs(rule)[0]["reason"]
    for secret in (API_KEY, "gateway-secret"):
        assert secret not in f"{replies} {stored} {caplog.text}"


def test_the_connection_test_takes_the_judging_path_and_reports_a_bad_key(ws, provider):
    connect(ws, provider), connect(ws, provider, "system_one", name="decider")
    assert ws.post(f"{PATH}/default/test")["scores"][0]["key"] == "greeting"
    assert ws.post(f"{PATH}/decider/test")["status"] == "scored"
    provider.script(Fault(401, "Incorrect API key"))
    assert "Incorrect API key" in ws.post(f"{PATH}/default/test")["reason"]


def test_moving_a_connection_to_another_host_needs_its_key_again(ws, provider):
    connect(ws, provider)
    assert "api_key again" in ws.patch(f"{PATH}/default", {"base_url": "http://127.0.0.1:9/v1"}, status=400)["error"]
    assert ws.patch(f"{PATH}/default", {"concurrency": 3})["has_api_key"]
    assert not ws.patch(f"{PATH}/default", {"base_url": "http://127.0.0.1:9/v1", "api_key": None})["has_api_key"]


def test_a_base_url_in_a_rule_or_a_pushed_prompt_redirects_nothing(ws, provider):
    connect(ws, provider), put_secret(ws, provider.url)
    with MockProvider() as elsewhere:
        model = chat_model(model="m", base_url=f"{elsewhere.url}/v1")
        assert "cannot name an address" in inline(ws, model, 422)["detail"]

        message = {
            "id": ["HumanMessagePromptTemplate"],
            "kwargs": {"prompt": {"id": ["P"], "kwargs": {"template": "{output}"}}},
        }
        prompt = {"id": ["StructuredPrompt"], "kwargs": {"messages": [message], "schema_": SCHEMA}}
        ws.post("/repos", {"repo_handle": "p"})
        ws.post("/commits/-/p", {"manifest": {"id": ["RunnableSequence"], "kwargs": {"first": prompt, "last": model}}})
        ws.post("/platform/evaluators", {"name": "x", "llm_evaluator": {"prompt_repo_handle": "p"}}, status=400)

        questions = {"q": {"type": "noul", "instructions": "Is it?"}}
        decision = {"prompt": [["human", "{{input}}"]], "questions": questions, "provider": "openai_decisions"}
        body = {"display_name": "x", "session_id": ws.project(), "base_url": elsewhere.url}
        ws.post("/runs/rules/decision-models", body | decision, status=422)

        pointed = {
            "name": "x",
            "provider": "openai",
            "model": "m",
            "base_url": elsewhere.url,
            "secret_name": "OPENAI_API_KEY",
        }
        assert "may not be sent" in ws.post(PATH, pointed, status=400)["error"]
        assert "Give the value" in put_secret(ws, elsewhere.url, value=None, status=422)["detail"]
        ws.add_run()
        ws.settle()
        assert (elsewhere.count, elsewhere.stray_paths) == (0, [])


def test_a_secret_tied_to_a_host_is_all_that_a_langsmith_set_up_needs(ws, client, provider):
    host = provider.url.removeprefix("http://")
    sdk = langsmith.Langsmith().workspace_secrets
    sdk.upsert("OPENAI_API_KEY", value=API_KEY, configs=[{"host_pattern": host}])
    assert [(each.key, each.configs[0].host_pattern) for each in sdk.list()] == [("OPENAI_API_KEY", host)]

    rule = inline(ws, chat_model(model="my-model", temperature=0, base_url=f"{provider.url}/v1"))

    assert ws.scores(ws.add_run()) == {"ok": 1}
    request = provider.requests[0]
    assert (request.body["model"], request.body["temperature"]) == ("my-model", 0)
    assert request.headers["authorization"] == f"Bearer {API_KEY}"

    sdk.delete("OPENAI_API_KEY")
    assert not ws.patch(f"/runs/rules/{rule['id']}", {"is_enabled": False})["is_enabled"]
    assert (
        "no secret OPENAI_API_KEY" in ws.patch(f"/runs/rules/{rule['id']}", {"is_enabled": True}, status=422)["detail"]
    )


def test_another_providers_model_is_not_sent_to_the_default_connection(ws, provider):
    connect(ws, provider)
    assert "no anthropic connection" in inline(ws, chat_model("ChatAnthropic", model="claude"), 422)["detail"]


def test_a_connection_in_use_cannot_be_removed_and_only_admins_change_one(ws, server, join, provider):
    connect(ws, provider, name="mine")
    rule = ws.rule(judge(ws, connection="mine"))
    assert '"rule"' in ws.delete(f"{PATH}/mine", status=409)["error"]
    ws.patch(f"{PATH}/mine", {"name": "renamed"}, status=409)
    join(server, "editor", ws).patch(f"{PATH}/mine", {"model": "other"}, status=403)
    join(server).get(f"{PATH}/mine", status=404)
    ws.delete(f"/runs/rules/{rule['id']}")
    ws.delete(f"{PATH}/mine")
    assert ws.get(PATH) == []


@pytest.mark.parametrize(
    ("fields", "words"),
    [({"provider": "openai"}, "needs an API key"), ({"provider": "openai_compatible"}, "needs a base URL")],
)
def test_a_connection_that_cannot_work_is_refused(ws, fields, words):
    assert words in ws.post(PATH, {"name": "x", "model": "m"} | fields, status=400)["error"]
