import pytest

from tests.support.judging import POLITE, connect, judge, set_price
from tests.support.workspace import with_metadata

LOOP = "{{#few_shot_examples}}[{{answer}} is {{polite}}: {{few_shot_explanation}}]{{/few_shot_examples}}"


def prompt(template):
    return [{"role": "user", "template": template}]


LEARNING = {"messages": prompt(LOOP + " Is this polite? {{answer}}"), "use_corrections_dataset": True, "fenced": False}


@pytest.fixture
def rule(ws, provider):
    connect(ws, provider)
    provider.answer = lambda _: {"polite": True, "reasoning": "Looks fine."}
    return ws.rule(judge(ws, **LEARNING))


def scored(ws, answer, **fields):
    run = ws.add_run(outputs={"answer": answer}, **fields)
    assert ws.scores(run)
    return run


def correct(ws, run, **body):
    [score] = ws.feedback(run)
    return ws.patch(f"/feedback/{score['id']}", body or {"correction": {"score": 0}})


def kept(ws, rule):
    dataset_id = ws.get(f"/runs/rules/{rule['id']}")["corrections_dataset_id"]
    return ws.get("/examples", dataset=dataset_id)


def edit(ws, rule, status=None, **changes):
    return ws.patch(f"/platform/evaluators/{rule['evaluator_id']}", {"llm_evaluator": changes}, status=status)


def preview(ws, rule, run):
    return ws.post("/platform/evaluators/preview", {"rule_id": rule["id"], "run_id": run["id"]})["messages"]


def sent(ws, rule, answer="Next", **fields):
    """The user's message in the next job."""
    scored(ws, answer, **fields)
    return ws.logs(rule)[-1]["prompt"][-1]["content"]


def test_a_correction_from_the_sdk_becomes_an_example_in_later_prompts(ws, client, provider, rule):
    run = scored(ws, "Go away")
    client.update_feedback(ws.feedback(run)[0]["id"], correction={"score": 0}, comment="It is rude.")

    [example] = kept(ws, rule)
    assert (example["inputs"], example["source_run_id"]) == ({"answer": "Go away"}, run["id"])
    assert example["outputs"] == {"polite": 0, "few_shot_explanation": "It is rude."}
    scored(ws, "Hello")
    assert "[Go away is 0: It is rude.] Is this polite? Hello" in provider.requests[-1].text


def test_an_example_can_be_edited_is_updated_by_a_new_correction_and_goes_when_that_is_cleared(ws, rule):
    run = scored(ws, "Go away")
    correct(ws, run, correction={"score": 0, "explanation": "Rude."})
    ws.patch(f"/examples/{kept(ws, rule)[0]['id']}", {"inputs": {"answer": "Go"}})
    correct(ws, run, correction={"value": "unclear", "few_shot_explanation": "A joke."})
    assert sent(ws, rule) == "[Go is unclear: A joke.] Is this polite? Next"

    correct(ws, run, correction=None)
    assert sent(ws, rule) == " Is this polite? Next"
    correct(ws, run)
    assert len(kept(ws, rule)) == 1


def test_the_judges_own_reasoning_is_never_the_explanation(ws, rule):
    run = scored(ws, "Go away")
    correct(ws, run, correction={"score": 0}, comment="Looks fine.")
    assert kept(ws, rule)[0]["outputs"]["few_shot_explanation"] == ""
    correct(ws, run, comment="Rude.")
    assert kept(ws, rule)[0]["outputs"]["few_shot_explanation"] == "Rude."


def test_a_run_gets_a_stable_pick_of_others_corrections_in_previews_and_jobs(ws, rule):
    edit(ws, rule, num_few_shot_examples=2)
    runs = [scored(ws, f"rude{number}") for number in range(7)]
    for run in runs:
        correct(ws, run)
    previews = [preview(ws, rule, run) for run in runs]
    ws.backfill(rule, mode="all")
    ws.settle()

    prompts = {log["run_id"]: log["prompt"] for log in ws.logs(rule)}
    assert previews == [prompts[run["id"]] for run in runs]
    picks = [messages[-1]["content"].partition(" Is this")[0] for messages in previews]
    assert all(pick.count("[rude") == 2 and f"rude{number}" not in pick for number, pick in enumerate(picks))
    assert len(set(picks)) > 1


def test_tests_and_estimates_include_the_examples(ws, provider, rule):
    set_price(ws, prompt_cost=0.001)
    run = scored(ws, "Go away")
    scored(ws, "Hello")
    estimate = f"/runs/rules/{rule['id']}/backfills/estimate"
    before = ws.post(estimate, {"mode": "all"})["cost_usd"]
    correct(ws, run, correction={"score": 0, "explanation": "It is rude. " * 50})

    assert ws.post(estimate, {"mode": "all"})["cost_usd"] > before
    ws.post("/platform/evaluators/test", {"evaluator_id": rule["evaluator_id"], "test_outputs": {"answer": "Hi"}})
    assert "[Go away is 0" in provider.requests[-1].text


def test_a_loop_never_fills_an_example_from_the_run_being_scored(ws, rule):
    template = "{{#few_shot_examples}}[{{outputs.answer}}|%s]{{/few_shot_examples}} {{outputs.answer}}"
    edit(ws, rule, messages=prompt(template % ""), variable_mapping={})
    correct(ws, scored(ws, "Go away"))
    edit(ws, rule, messages=prompt(template % "{{inputs.question}}"))
    assert sent(ws, rule) == "[Go away|] Next"


def test_a_thread_judges_example_holds_the_conversation(ws, provider):
    connect(ws, provider)
    ws.patch(f"/sessions/{ws.project()}", {"thread_idle_seconds": 0})
    changes = {"messages": prompt("{{Few-shot examples}} {{human_ai_pairs}}"), "variable_mapping": {}}
    rule = ws.rule(judge(ws, **LEARNING | changes), group_by="thread_id")

    def turn(said):
        messages = {"inputs": {"messages": [{"role": "user", "content": said}]}}
        return messages | {"extra": with_metadata(thread_id=said)}

    correct(ws, scored(ws, "Go away", **turn("Where is it?")))
    assert "Where is it?" in str(kept(ws, rule)[0]["inputs"]["human_ai_pairs"])
    assert "Where is it?" in sent(ws, rule, **turn("Hello"))


def test_scoring_outlives_the_dataset_and_the_next_correction_makes_another(ws, rule):
    run = scored(ws, "Go away")
    correct(ws, run)
    ws.delete(f"/datasets/{rule['corrections_dataset_id']}")
    assert sent(ws, rule) == " Is this polite? Next"
    assert ws.get(f"/runs/rules/{rule['id']}")["corrections_dataset_id"] is None

    correct(ws, run)
    assert sent(ws, rule) == "[Go away is 0: ] Is this polite? Next"


def test_the_settings_are_shared_by_a_judges_rules_and_turning_it_off_keeps_the_dataset(ws, rule):
    correct(ws, scored(ws, "Go away"))
    other = ws.rule({"id": rule["evaluator_id"]}, project="other", num_few_shot_examples=3)
    ws.patch(f"/runs/rules/{other['id']}", other | {"use_corrections_dataset": False})

    evaluator = ws.get(f"/platform/evaluators/{rule['evaluator_id']}")
    names = ("use_corrections_dataset", "num_few_shot_examples", "corrections_dataset_id")
    for shown in (evaluator["llm_evaluator"], *evaluator["run_rules"], ws.get(f"/runs/rules/{rule['id']}")):
        assert [shown[name] for name in names] == [False, 3, rule["corrections_dataset_id"]]
    assert sent(ws, rule) == " Is this polite? Next"
    correct(ws, scored(ws, "Not now"))
    assert len(kept(ws, rule)) == 1


def test_an_inline_judge_is_turned_on_and_off_with_its_prompt_in_one_request(ws, provider):
    connect(ws, provider)

    def body(template, is_on):
        schema = {"type": "object", "properties": {"polite": {"type": "boolean"}}}
        structured = {"prompt": [["human", template]], "schema": schema}
        return {"evaluators": [{"structured": structured}], "use_corrections_dataset": is_on}

    place = {"display_name": "inline", "session_id": ws.project()}
    rules = [ws.post("/runs/rules", place | body("{{few_shot_examples}} {{outputs}}", True)) for _ in range(2)]
    assert {each["id"] for each in ws.get("/datasets")} == {each["corrections_dataset_id"] for each in rules}
    assert not ws.patch(f"/runs/rules/{rules[0]['id']}", body("{{outputs}}", False))["use_corrections_dataset"]


@pytest.mark.parametrize(
    ("changes", "advice"),
    [
        ({"messages": POLITE["messages"]}, "Add {{few_shot_examples}}"),
        ({"messages": [{"template": "{few_shot_examples} {answer}", "template_format": "f-string"}]}, "mustache"),
        ({"feedback": [{"key": "polite"}, {"key": "brief"}]}, "single feedback key"),
        ({"num_few_shot_examples": 101}, "100"),
    ],
)
def test_a_judge_that_cannot_use_corrections_is_refused_when_made_and_when_edited(ws, rule, changes, advice):
    body = {"name": "new", "llm_evaluator": POLITE | LEARNING | changes}
    assert advice in ws.post("/platform/evaluators", body, status=400)["detail"]
    assert advice in edit(ws, rule, 400, **changes)["detail"]


def test_only_a_judges_own_scores_make_examples(ws, rule):
    code = ws.rule(project="other")
    assert "LLM judge" in ws.patch(f"/runs/rules/{code['id']}", {"use_corrections_dataset": True}, status=422)["detail"]
    correct(ws, scored(ws, "Go away", session_name="other"))
    given = ws.give(scored(ws, "Go away"), "polite", 1)
    ws.patch(f"/feedback/{given['id']}", {"correction": {"score": 0}})
    assert kept(ws, rule) == []
