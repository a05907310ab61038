import re

import httpx
import pytest

from scorewright import clock
from scorewright.workspaces import access
from tests.support.workspace import make_run, new_id

PUBLIC = {"/info", "/health", "/feedback/tokens/{token_id}"}
OWN_ACCOUNT = "/me/"
READING_POSTS = re.compile(r".*/(query|stream|group|stats|estimate|experiment-runs|datasets/\{dataset_id\}/runs)$")


def operations(ws):
    for template, methods in ws.get("/openapi.json")["paths"].items():
        if template not in PUBLIC and not template.startswith("/attachments/"):
            yield from ((method.upper(), template, re.sub(r"\{.*?\}", new_id(), template)) for method in methods)


def test_only_info_and_health_answer_without_a_key(ws):
    with httpx.Client(base_url=ws.url) as stranger:
        assert [stranger.get(path, headers={"x-api-key": "wrong"}).status_code for path in ("/info", "/health")] == [
            200,
            200,
        ]
        for method, _, path in [*operations(ws), ("GET", "", "/openapi.json")]:
            assert stranger.request(method, path).status_code == 401, path
        assert stranger.get("/sessions", headers={"x-api-key": "wrong"}).status_code == 401
        assert stranger.get("/sessions", headers={"Authorization": f"Bearer {ws.key}"}).status_code == 200


def test_a_viewer_can_change_nothing(ws, server, join):
    viewer = join(server, "viewer", ws)
    for method, template, path in operations(ws):
        if method != "GET" and not READING_POSTS.match(template) and not template.startswith(OWN_ACCOUNT):
            assert viewer.http.request(method, path, json={}).status_code == 403, (method, template)
    run = ws.add_run()
    assert viewer.read(run)["id"] == run["id"]


def test_only_an_admin_deletes_a_project(ws, server, join):
    run = ws.add_run()
    rule = ws.rule()
    assert "admin role" in join(server, "editor", ws).delete(f"/sessions/{ws.project()}", status=403)["detail"]
    ws.delete(f"/sessions/{ws.project()}")
    ws.get(f"/runs/{run['id']}", status=404)
    ws.delete(f"/platform/evaluators/{rule['evaluator_id']}")


def test_an_expired_key_and_another_workspaces_id_are_refused(ws):
    expired = ws.server.db.commit(access.create_key, ws.caller, "old", expires_at=clock.now())
    assert "expired" in ws.http.get("/sessions", headers={"x-api-key": expired}).json()["detail"]
    assert ws.http.get("/sessions", headers={"X-Tenant-Id": new_id()}).status_code == 403
    assert ws.http.get("/sessions", headers={"X-Tenant-Id": ws.caller.workspace_id}).status_code == 200


def test_workspaces_share_nothing_even_with_the_same_ids(ws, server, join):
    other = join(server)
    rule = ws.rule(tree_filter='eq(name, "planted")')
    run = ws.add_run()
    given = ws.give(run, "thumbs", 1)
    for path in (f"/runs/{run['id']}", f"/feedback/{given['id']}", f"/sessions/{rule['session_id']}",
                 f"/platform/evaluators/{rule['evaluator_id']}", f"/runs/rules/{rule['id']}/logs"):  # fmt: skip
        other.get(path, status=404)
    assert other.post("/runs/query", {"session": [rule["session_id"]]})["runs"] == []
    other.post(
        "/runs/rules",
        {"display_name": "x", "session_id": other.project(), "evaluator_id": rule["evaluator_id"]},
        status=404,
    )
    other.post("/runs", make_run(session_id=rule["session_id"], session_name=None), status=422)

    other.send(run | {"outputs": {"answer": "forged"}}, make_run(run, name="planted"))
    other.give(run, "thumbs", 0, id=given["id"])

    assert ws.read(run)["outputs"] == run["outputs"]
    assert ws.scores(run) == {"thumbs": 1}


@pytest.mark.parametrize("prefix", ["", "/v1", "/api", "/api/v1", "/api/v1/v1", "/v1/api/v1"])
def test_every_prefix_reaches_the_same_route(ws, prefix):
    assert ws.get(f"{prefix}/platform/evaluators/") == {"evaluators": [], "total": 0}
