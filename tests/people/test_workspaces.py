import pytest

from scorewright.workspaces import access, first_start
from tests.support.visitor import Visitor, invite
from tests.support.workspace import Api, Workspace

NEW = {"display_name": "Research"}


@pytest.fixture
def first(server):
    admin = server.db.commit(first_start.install, server.services.secret_key)
    return Workspace(server, admin, server.db.commit(access.create_key, admin, "tests"))


def test_only_the_first_workspaces_admins_add_workspaces(first, ws, server, join):
    service = Api(ws.url, first.post("/workspaces/current/api-keys", {"name": "CI", "role": "admin"})["key"])
    invited = Visitor.of(ws)
    invited.accept(invite(first, "viewer"))
    invited.post("/workspaces", NEW, status=403)
    invited.post(f"/switch/{ws.caller.workspace_id}")
    for refused in (ws, invited, service, join(server, "editor", first)):
        refused.post("/workspaces", NEW, status=403)

    made = first.post("/workspaces", NEW)
    inside = Api(ws.url, made["key"])
    assert inside.get("/workspaces") == [{"id": made["id"]} | NEW]
    assert inside.get("/me") == first.get("/me") | {"workspace_id": made["id"]}
    inside.post("/workspaces", NEW, status=403)


def test_a_new_workspaces_key_expires_with_the_one_that_made_it(first):
    a_week = first.post("/me/api-keys", {"name": "a week", "expires_in_days": 7})
    inside = Api(first.url, Api(first.url, a_week["key"]).post("/workspaces", NEW)["key"])
    assert inside.get("/me/api-keys")[0]["expires_at"] == a_week["expires_at"]


def test_an_emptied_workspace_can_be_deleted_by_one_who_runs_both_it_and_the_server(first, ws, server):
    made = first.post("/workspaces", NEW)
    inside, path = Api(first.url, made["key"]), f"/workspaces/{made['id']}"
    inside.rule()
    assert "still has projects" in first.delete(path, status=409)["detail"]
    inside.delete(f"/sessions/{inside.project()}")
    inside.delete(path, status=403)
    first.delete(f"/workspaces/{ws.caller.workspace_id}", status=403)
    first.delete(f"/workspaces/{first.caller.workspace_id}", status=409)

    first.delete(path)

    inside.get("/me", status=401)
    entries = first.get("/workspaces/current/audit-log", subject_id=made["id"])["items"]
    assert [entry["action"] for entry in entries] == ["deleted", "created"]
