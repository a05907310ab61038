import httpx
import pytest

from scorewright import clock
from scorewright.workspaces import access
from tests.support.workspace import make_run, new_id


def test_a_key_goes_in_either_header_and_a_wrong_one_opens_only_what_is_public(ws):
    with httpx.Client(base_url=ws.url, headers={"x-api-key": "wrong"}) as stranger:
        assert [stranger.get(path).status_code for path in ("/info", "/health", "/sessions")] == [200, 200, 401]
    assert httpx.get(f"{ws.url}/sessions", headers={"Authorization": f"Bearer {ws.key}"}).status_code == 200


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
