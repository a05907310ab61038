from scorewright.traces.scales import Scale, scales


def test_a_reviewers_labels_are_read_on_the_scale_of_the_key_that_was_asked(ws):
    for key, most in [("wordiness", 5), ("stars", 5), ("stars.review", 10)]:
        config = {"type": "continuous", "min": 1, "max": most}
        ws.post("/feedback-configs", {"feedback_key": key, "feedback_config": config, "is_lower_score_better": True})

    found = ws.server.db.query(scales, ws.caller.workspace_id, ["wordiness.review", "stars.review", "ok.review"])

    assert found["wordiness.review"] == Scale(1, 5, is_lower_better=True)
    assert (found["stars.review"].high, found["ok.review"]) == (10, Scale())
