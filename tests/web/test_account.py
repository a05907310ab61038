import re

import pytest
from playwright.sync_api import expect

from scorewright.workspaces import access
from tests.support.browser import assert_accessible
from tests.support.workspace import Api, new_id


def test_a_key_is_shown_once_works_and_can_be_revoked(page, ws):
    page.goto("/settings/keys")
    page.get_by_role("link", name="New API key").click()
    page.get_by_label("Key name").fill("生产")
    page.get_by_label("Expires").select_option("30")
    assert_accessible(page)
    page.get_by_role("button", name="Create key").click()
    key = page.get_by_text(re.compile("^sw_")).inner_text()
    assert Api(ws.url, key).get("/sessions") == []

    page.keyboard.press("Escape")
    row = page.get_by_role("row", name="生产")
    expect(row).to_contain_text("in 30d")
    assert key not in page.content()
    row.get_by_role("button", name="Revoke").click()
    page.get_by_role("alertdialog").get_by_role("button", name="Revoke").click()
    expect(page.get_by_role("status")).to_contain_text("Key revoked")
    assert [each["name"] for each in ws.get("/me/api-keys")] == ["tests"]


def test_an_error_keeps_what_was_typed_and_the_password_then_signs_in(page):
    login = new_id()
    page.goto("/settings/keys")
    page.get_by_label("Name or email").fill(login)
    page.get_by_label("New password").fill("short")
    page.get_by_role("button", name="Save password").click()
    expect(page.get_by_role("alert")).to_contain_text("at least 10 characters")
    page.get_by_label("New password").fill("long enough now")
    page.get_by_role("button", name="Save password").click()
    expect(page.get_by_role("status")).to_contain_text("Password saved")

    page.get_by_role("button", name="Admin").click()
    page.get_by_role("button", name="Sign out").click()
    page.wait_for_url("/login")
    assert_accessible(page)
    page.get_by_label("Name or email").fill(login)
    page.get_by_label("Password").fill("long enough now")
    page.keyboard.press("Enter")
    page.wait_for_url("/evaluators")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_any_name_stays_text_on_an_accessible_page(page, ws, scheme):
    ws.server.db.commit(access.create_key, ws.caller, "<img src=x>\0\ud800")
    page.emulate_media(color_scheme=scheme)
    page.goto("/settings/keys")
    expect(page.get_by_role("cell", name="<img src=x>\ufffd\ufffd")).to_be_visible()
    assert_accessible(page)
