import pytest

from tests.support.workspace import new_id


@pytest.mark.parametrize("options", [{"stats_start_time": "2021-01-01T00:00:00Z"}, {"stats_filter": 'eq(name, "new")'}])
def test_stats_can_be_narrowed_to_some_traces_with_their_feedback(ws, options):
    ws.give(ws.add_run(start_time="2020-01-01T00:00:00+00:00"), "ok", 0)
    ws.give(ws.add_run(ws.add_run(name="new")), "ok", 1)
    path = f"/sessions/{ws.project()}"
    whole, narrowed = ws.get(path, include_stats=True), ws.get(path, include_stats=True, **options)
    assert (whole["run_count"], whole["feedback_stats"]["ok"]["avg"]) == (2, 0.5)
    assert (narrowed["run_count"], narrowed["feedback_stats"]["ok"]["avg"]) == (1, 1)
    in_v2 = narrowed | {"trace_tier": "SHORT_LIVED"}
    assert ws.get("/v2/sessions", include_stats=True, **options)["items"] == [in_v2]


def test_projects_are_listed_newest_first_or_by_name(ws):
    for name in "bca":
        ws.project(name)
    assert [each["name"] for each in ws.get("/sessions")] == ["a", "c", "b"]
    assert [each["name"] for each in ws.get("/sessions", sort_by="name", sort_by_desc=False)] == ["a", "b", "c"]


@pytest.mark.parametrize("path", ["/sessions", "/v2/sessions"])
def test_a_way_of_narrowing_the_list_that_is_not_built_is_refused(ws, path):
    for name, value in {"filter": 'eq(name, "shop")', "tag_value_id": new_id()}.items():
        assert ws.get(path, status=422, **{name: value})["detail"] == f"{name}: This server does not support it."


def test_deleting_a_project_takes_its_runs_and_feedback_and_no_others(ws, server, join):
    gone, kept, other = ws.add_run(), ws.add_run(session_name="kept"), join(server)
    for run in (gone, kept):
        ws.give(run, "ok", 1)
    with other.http:
        other.delete("/v2/sessions", session_ids=[ws.project("kept")])
    ws.delete(f"/sessions/{ws.project()}")
    assert [run["id"] for run in ws.post("/runs/query", {})["runs"]] == [kept["id"]]
    assert [record["run_id"] for record in ws.feedback()] == [kept["id"]]
