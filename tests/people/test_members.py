from concurrent.futures import ThreadPoolExecutor

import pytest

from scorewright import clock
from scorewright.errors import Forbidden
from scorewright.workspaces import invitations, keys
from scorewright.workspaces.tables import invitations as invitation_table
from tests.support.visitor import PASSWORD, Visitor, invite
from tests.support.workspace import Api, new_id

MEMBERS, INVITATIONS, KEYS = (f"/workspaces/current/{name}" for name in ("members", "invitations", "api-keys"))


def path_of(member):
    return f"{MEMBERS}/{member.caller.user_id}"


def test_an_invitation_survives_being_opened_and_a_mistake_and_then_works_once(ws):
    invitation, visitor = invite(ws, "editor", f" New.{new_id()}@Example.com "), Visitor(ws.url)
    assert [Visitor(ws.url).open(invitation["url"]).status_code for _ in range(2)] == [200, 200]
    assert "already a member" in Visitor.of(ws).open(invitation["url"]).text
    Visitor.of(ws).accept(invitation)
    assert "at least 10 characters" in visitor.join(invitation, password="short").text
    assert "Give your name" in visitor.join(invitation, " ").text

    visitor.join(invitation, "Zoë")
    assert ws.get(MEMBERS)[1] == {
        "id": visitor.get("/me")["id"],
        "name": "Zoë",
        "email": invitation["email"],
        "role": "editor",
    }
    assert Visitor(ws.url).join(invitation, login=new_id()).status_code == 404
    assert "already a member" in invite(ws, email=invitation["email"], status=409)["detail"]

    second = invite(ws)
    assert "Another account" in Visitor(ws.url).join(second, login=invitation["email"]).text
    assert [each["id"] for each in ws.get(INVITATIONS)] == [second["id"]] and len(ws.get(MEMBERS)) == 2


def test_an_invitation_ends_when_replaced_withdrawn_or_expired(ws):
    replaced, withdrawn, expired = (invite(ws) for _ in range(3))
    replacement = invite(ws, "admin", replaced["email"])
    ws.delete(f"{INVITATIONS}/{withdrawn['id']}")
    with ws.server.db.write() as conn:
        conn.execute(
            invitation_table.update().where(invitation_table.c.id == expired["id"]).values(expires_at=clock.now())
        )
    opened = [Visitor(ws.url).open(each["url"]).status_code for each in (replaced, withdrawn, expired, replacement)]
    assert opened == [404, 404, 404, 200]
    for email in ("nobody", "a@b.c, d@e.f", "a\0@b.c", "\ud800@b.c", "a" * 1000 + "@b.c"):
        assert "one email address" in invite(ws, email=email, status=422)["detail"]


def test_a_workspace_keeps_an_admin_even_when_two_remove_each_other(ws, server, join):
    ws.post(KEYS, {"name": "no substitute", "role": "admin"})
    assert "only admin" in ws.patch(path_of(ws), {"role": "editor"}, status=409)["detail"]
    ws.delete(path_of(ws), status=409)
    Visitor.of(ws).delete("/me/membership", status=409)
    for _ in range(5):
        first = join(server)
        pair = [first, join(server, "admin", first)]
        with ThreadPoolExecutor() as pool:
            replies = pool.map(lambda one, other: one.http.delete(path_of(other)), pair, pair[::-1])
        assert [reply.is_success for reply in replies].count(True) == 1


def test_a_new_role_applies_at_once_to_keys_and_browsers(ws, server, join):
    member = join(server, "admin", ws)
    browser = Visitor.of(member)
    invitation = invite(browser, "admin")
    member.project()
    ws.patch(path_of(member), {"role": "viewer"})
    for caller in (member, browser):
        caller.post("/sessions", {"name": "another"}, status=403)
    assert Visitor(ws.url).open(invitation["url"]).status_code == 404


def test_a_removed_member_loses_everything_at_once_but_their_service_keys_stay(ws):
    first_invitation, member = invite(ws, "admin"), Visitor(ws.url)
    member.join(first_invitation, "Leaver")
    personal = Api(ws.url, member.post("/me/api-keys", {"name": "laptop"})["key"])
    service = Api(ws.url, member.post(KEYS, {"name": "production"})["key"])
    way_back, evaluator = invite(member, "admin"), personal.evaluator()

    ws.delete(f"{MEMBERS}/{member.get('/me')['id']}")

    personal.get("/sessions", status=401)
    assert not member.is_signed_in
    assert member.open(way_back["url"]).status_code == 404
    assert member.open("/login", {"login": first_invitation["email"], "password": PASSWORD}).status_code == 401
    service.add_run()
    assert [(each["name"], each["created_by"]) for each in ws.get(KEYS)] == [
        ("production", "Leaver"),
        ("tests", "Admin"),
    ]
    assert ws.get("/platform/evaluators", name_contains="Leaver")["evaluators"][0]["id"] == evaluator["id"]
    member.join(invite(ws, email=first_invitation["email"]))
    assert member.get("/me/api-keys") == []


def test_a_request_that_was_let_in_before_a_removal_leaves_no_way_back(ws, server, join):
    leaver = join(server, "admin", ws)
    ws.delete(path_of(leaver))
    with pytest.raises(Forbidden):
        server.db.commit(keys.create, leaver.caller, "late", None, "admin")
    with pytest.raises(Forbidden):
        server.db.commit(invitations.create, leaver.caller, "late@example.com", "admin")


def test_an_admin_has_no_hold_on_someone_who_is_also_in_another_workspace(ws, server, join):
    first_invitation, person, other = invite(ws, "admin"), Visitor(ws.url), join(server)
    person.join(first_invitation)
    person_id, key = person.get("/me")["id"], Api(ws.url, person.post("/me/api-keys", {"name": "home"})["key"])

    impostor = Visitor(ws.url)
    impostor.join(invite(other, email=first_invitation["email"]), login=new_id())
    assert [each["id"] for each in impostor.get("/workspaces")] == [other.caller.workspace_id]

    person.accept(invite(other))
    assert person.get("/me") | {"name": ""} == other.get("/me") | {"id": person_id, "role": "viewer", "name": ""}
    other.patch(f"{MEMBERS}/{person_id}", {"role": "viewer", "name": "Renamed"}, status=422)
    assert "home" not in str(other.get(KEYS)) and len(key.get("/workspaces")) == 1
    other.delete(f"{MEMBERS}/{person_id}")

    person.open("/login", {"login": first_invitation["email"], "password": PASSWORD})
    assert person.get("/me") == key.get("/me")
