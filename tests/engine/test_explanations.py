import pytest

from tests.support.workspace import end_of, make_run, start_of, with_metadata


def why(ws, rule, run):
    ws.settle()
    found = ws.explain(rule, run)
    return found["status"], found["reason"]


def test_each_stage_of_a_runs_arrival_is_explained(ws):
    rule = ws.rule()
    early, unfinished = make_run(), make_run()
    assert "No part of run" in ws.get(f"/runs/rules/{rule['id']}/explain", run_id=early["id"], status=404)["detail"]

    ws.send(start_of(unfinished), patch=[end_of(early)])

    assert why(ws, rule, early)[0] == "not_started"
    assert why(ws, rule, unfinished)[0] == "not_finished"
    assert why(ws, rule, ws.add_run(session_name="blog"))[0] == "other_project"
    assert why(ws, rule, ws.add_run())[0] == "scored"


@pytest.mark.parametrize(
    ("settings", "status", "words"),
    [
        ({"filter": 'and(eq(name, "agent"), gt(latency, 5))'}, "filtered_out", "fails gt(latency, 5)."),
        (
            {"filter": 'and(eq(metadata_key, "env"), eq(is_root, true), eq(metadata_value, "prod"))'},
            "filtered_out",
            'and(eq(metadata_key, "env"), eq(metadata_value, "prod"))',
        ),
        ({"trace_filter": 'has(tags, "prod")'}, "filtered_out", 'root fails has(tags, "prod")'),
        ({"tree_filter": 'eq(run_type, "tool")'}, "filtered_out", 'No run of the trace passes eq(run_type, "tool")'),
        ({"sampling_rate": 0}, "sampled_out", "0% sample"),
        ({"is_enabled": False}, "paused", "Resume"),
    ],
)
def test_the_setting_that_kept_a_run_out_is_named(ws, settings, status, words):
    rule = ws.rule(**settings)
    found, reason = why(ws, rule, ws.add_run(extra=with_metadata(env="dev")))
    assert found == status
    assert words in reason


def test_a_run_from_before_the_rule_or_its_edit_is_pointed_to_a_backfill(ws):
    earlier = ws.add_run()
    rule = ws.rule(filter='eq(name, "agent")')
    other = ws.add_run(name="other")
    ws.settle()
    ws.patch(f"/runs/rules/{rule['id']}", {"filter": None})

    assert "before the rule was attached" in why(ws, rule, earlier)[1]
    assert "since the rule was edited" in why(ws, rule, other)[1]


def test_a_missing_root_and_a_failure_are_explained(ws):
    rule = ws.rule("def perform_eval(run):\n    return run['outputs']['absent']", include_extended_stats=True)
    assert why(ws, rule, ws.add_run(make_run()))[0] == "waiting_for_trace"
    status, reason = why(ws, rule, ws.add_run())
    assert status == "failed"
    assert "KeyError" in reason
