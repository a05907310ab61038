import re

import pytest
from playwright.sync_api import expect

from scorewright.workspaces import first_start, members
from tests.support.browser import assert_accessible, watched_page
from tests.support.identity_provider import IdentityProvider
from tests.support.visitor import PASSWORD, Visitor, invite
from tests.support.workspace import Api, new_id

MARKUP = "<img src=x>"


def confirm(page, label):
    page.get_by_role("alertdialog").get_by_role("button", name=label).click()


def test_someone_is_invited_joins_is_promoted_and_is_removed(page, browser, ws):
    page.goto("/settings/members")
    page.get_by_role("link", name="Invite").click()
    page.get_by_label("Email", exact=True).fill(f"{new_id()}@example.com")
    page.keyboard.press("Enter")
    link = page.get_by_text(re.compile("/login/invitation/")).inner_text()

    with watched_page(browser, ws.url) as theirs:
        theirs.goto(link)
        assert_accessible(theirs)
        theirs.get_by_label("Your name").fill("Zoë")
        theirs.get_by_label("Password").fill(PASSWORD)
        theirs.keyboard.press("Enter")
        theirs.wait_for_url("/evaluators")
        theirs.goto("/settings/members")
        expect(theirs.get_by_role("link", name=re.compile("Invite|Audit log|Service keys"))).to_have_count(0)

        page.get_by_role("link", name="Done").click()
        page.get_by_role("button", name="Actions for Zoë").click()
        page.get_by_role("button", name="Make editor").click()
        expect(page.get_by_role("row", name="Zoë")).to_contain_text("Editor")
        page.get_by_role("button", name="Actions for Zoë").click()
        page.get_by_role("button", name="Remove").click()
        confirm(page, "Remove")
        expect(page.get_by_role("status")).to_contain_text("Member removed")
        theirs.reload()
        expect(theirs.get_by_role("heading")).to_have_text("Sign in to Scorewright")

    page.get_by_role("link", name="Audit log").click()
    page.get_by_label("Kind").select_option("member")
    expect(page.get_by_role("row")).to_have_count(4)
    expect(page.get_by_role("row").filter(has_text="Changed member")).to_contain_text("viewer → editor")
    expect(page.get_by_text("Removed member Zoë")).to_be_visible()


def test_a_workspace_is_added_given_a_service_key_and_deleted(page, ws, server):
    first = server.db.commit(first_start.install, server.services.secret_key)
    server.db.commit(members.add, first.workspace_id, ws.caller.user_id, "admin")
    page.goto("/settings/workspace")
    page.get_by_role("link", name="New workspace").click()
    page.get_by_label("Workspace name").fill("Research")
    page.keyboard.press("Enter")
    page.wait_for_url("/settings/members")

    page.get_by_role("link", name="Service keys").click()
    page.get_by_role("link", name="New service key").click()
    page.get_by_label("Key name").fill("CI")
    page.get_by_label("Role").select_option("viewer")
    page.get_by_role("button", name="Create key").click()
    service = Api(ws.url, page.get_by_text(re.compile("^sw_")).inner_text())
    assert (service.get("/me")["role"], service.get("/settings")["display_name"]) == ("viewer", "Research")

    page.goto("/settings/workspace")
    page.get_by_role("button", name="Delete").click()
    confirm(page, "Delete")
    expect(page.get_by_role("button", name="Default")).to_be_visible()
    service.get("/me", status=401)


def test_a_browser_joins_through_single_sign_on(page, start_server, join):
    with IdentityProvider() as provider, start_server(**provider.settings) as server:
        provider.person = {"sub": "1", "name": "Sam"}
        page.goto(invite(join(server))["url"])
        page.get_by_role("link", name="Join with single sign-on").click()
        expect(page.get_by_role("button", name="Sam")).to_be_visible()


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_any_name_stays_text_on_accessible_pages(page, ws, scheme):
    ws.patch("/settings", {"display_name": MARKUP})
    ws.post("/workspaces/current/api-keys", {"name": MARKUP})
    Visitor(ws.url).join(invite(ws), MARKUP)
    page.emulate_media(color_scheme=scheme)
    for path in ("workspace", "members", "service-keys", "audit-log"):
        page.goto(f"/settings/{path}")
        expect(page.get_by_role("cell", name=MARKUP).first).to_be_visible()
        assert_accessible(page)
