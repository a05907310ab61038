import pytest

from scorewright.scorers.code import CodeDefinition, Tier
from scorewright.scorers.contract import Failed, NotApplicable, Score, Scored, Subject
from tests.scorers.code.driver import Driver, values

JS = {"language": "javascript"}


@pytest.mark.parametrize(
    ("code", "score"),
    [
        ("def perform_eval(run): return run['n']", 1),
        ("def perform_eval(run, example): return example['n']", 2),
        ("def perform_eval(run, threshold=7): return threshold", 7),
        ("perform_eval = lambda run, example=None: example['n']", 2),
        ("import asyncio\nasync def perform_eval(run):\n    await asyncio.sleep(0)\n    return run['n']", 1),
        ("def evaluate(ctx): return ctx.run['n'] + ctx.example['n']\ndef perform_eval(run): return 0", 3),
        ("def evaluate(a, b): return a + b\ndef perform_eval(run): return evaluate(4, 5)", 9),
        ("def evaluate(n): return n * 5\ndef perform_eval(run): return evaluate(run['n'])", 5),
    ],
)
def test_python_entry_points(each_tier, code, score):
    assert values(each_tier.score(code, {"n": 1}, example={"n": 2})) == {"name": score}


@pytest.mark.parametrize(
    ("code", "score"),
    [
        ("function perform_eval(run) { return run.n }", 1),
        ("const performEval = async (run, example) => { await null; return example.n }", 2),
        ("function evaluate(ctx) { return ctx.run.n + ctx.example.n } function performEval() { return 0 }", 3),
        ("function evaluate(a, b) { return a + b } function performEval(run) { return evaluate(4, 5) }", 9),
        ("function evaluate(n) { return n * 5 } function performEval(run) { return evaluate(run.n) }", 5),
    ],
)
def test_javascript_entry_points(strongest, code, score):
    assert values(strongest.score(code, {"n": 1}, example={"n": 2}, **JS)) == {"name": score}


def test_every_field_of_the_document_is_on_the_context(each_tier):
    definition = CodeDefinition(code="def evaluate(ctx): return ctx.all_messages", code_evaluator_input="all_messages")
    [outcome] = each_tier.run(each_tier.sandbox.score(definition, "n", [Subject(b'{"all_messages":"hi"}')], owner="o"))
    assert values(outcome) == {"n": "hi"}


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", "def perform_eval(r): return dict(key='k', score=r['big'] % 10, value=r, comment=r['text'])"),
        ("javascript", "const performEval = r => ({key: 'k', score: r.big % 10n, value: r, comment: r.text})"),
    ],
)
def test_odd_characters_and_huge_integers_go_there_and_back(each_tier, language, code):
    run = {"text": "a\0b\ud800c\udfff 😀\n中", "big": 10**40 + 7, "small": -(2**63) - 1, "float": 0.1234567890123456}
    assert each_tier.score(code, run, language=language) == Scored((Score("k", 7, run, run["text"]),))


def test_an_exception_fails_its_subject_alone_with_traceback_and_output(each_tier):
    code = "def invert(n):\n    return 1 / n\n"
    code += "def perform_eval(run):\n    print('saw', run['n'])\n    return invert(run['n'])"
    first, failed, last = each_tier.score_all(code, [{"n": 1}, {"n": 0}, {"n": 2}])
    assert first == Scored((Score("name", 1),), {"output": "saw 1\n"})
    assert values(last) == {"name": 0.5}
    assert isinstance(failed, Failed)
    assert failed.reason == "Line 2: ZeroDivisionError: division by zero"
    assert failed.log["output"] == "saw 0\n"
    assert "return invert(run['n'])" in failed.log["traceback"]
    assert failed.log["traceback"].count("File ") == 2


def test_a_javascript_error_has_its_stack_and_console(strongest):
    code = "async function performEval(run) {\n  console.log('saw', run);\n  return run.a.b;\n}"
    failed, scored = strongest.score_all(code, [{}, {"a": {"b": 1}}], **JS)
    assert failed.reason.startswith("Line 3: TypeError")
    assert failed.log["output"] == "saw {}\n"
    assert failed.log["traceback"].endswith("at performEval (evaluator.js:3)\n        return run.a.b;")
    assert values(scored) == {"name": 1}


@pytest.mark.parametrize(
    ("returned", "said"),
    [
        ("({a: 0 / 0})", "not a finite number"),
        ("-Infinity", "not a finite number"),
        ("({a: () => 1})", "returned a function"),
        ("({a: Promise.resolve(1)})", "not awaited"),
        ("new Promise(() => {})", "never settles"),
        ("performEval()", "call stack"),
    ],
)
def test_javascript_results_that_json_would_hide_are_failures(strongest, returned, said):
    outcome = strongest.score(f"const performEval = () => {returned}", **JS)
    assert isinstance(outcome, Failed)
    assert said in outcome.reason


def test_returning_nothing_is_not_applicable(strongest):
    assert isinstance(strongest.score("def perform_eval(run): pass"), NotApplicable)
    assert isinstance(strongest.score("function performEval(run) {}", **JS), NotApplicable)


def test_printed_output_is_cut_and_says_so(strongest):
    output = strongest.score("def perform_eval(run):\n    print('x' * 99_999)\n    return 1").log["output"]
    assert output == "x" * 16_384 + "\n[truncated: 100,000 bytes were printed, and the first 16,384 are kept]"


def test_large_documents_and_results_all_come_through(strongest):
    runs = [{"text": str(index % 10) * 60_000} for index in range(100)] + [{"text": "9" * 9_000_000}]
    outcomes = strongest.score_all("def perform_eval(run): return run['text'][-60_000:]", runs)
    assert [values(outcome)["name"] for outcome in outcomes] == [run["text"][:60_000] for run in runs]


def test_a_result_past_the_total_size_fails(strongest):
    outcome = strongest.score("def perform_eval(run): return {str(n): 'x' * 60_000 for n in range(20)}")
    assert "the most is 1,048,576" in outcome.reason


def fails_alone(driver, misdeed, language="python"):
    if language == "python":
        code = "import os, sys, time\nkept = []\ndef perform_eval(run):\n"
        code += f"    if run['bad']:\n        print('before')\n        {misdeed}\n    return 1"
    else:
        code = "const kept = [];"
        code += f"function performEval(run) {{ if (run.bad) {{ console.log('before'); {misdeed} }} return 1 }}"
    first, failed, last = driver.score_all(code, [{"bad": False}, {"bad": True}, {"bad": False}], language=language)
    assert first == last == Scored((Score("name", 1),))
    assert isinstance(failed, Failed)
    assert failed.log["output"] == "before\n"
    return failed


@pytest.mark.parametrize(
    ("language", "misdeed"),
    [("python", "while True: pass"), ("python", "time.sleep(999)"), ("javascript", "for (;;);")],
)
def test_running_too_long_fails_that_subject_alone(tier, language, misdeed):
    with Driver(tier=tier, timeout_seconds=0.5) as driver:
        failed = fails_alone(driver, misdeed, language)
    assert "time limit of 0.5 s" in failed.reason
    if language == "python" and tier is not Tier.MONTY:
        assert misdeed in failed.log["traceback"]


@pytest.mark.parametrize(
    ("language", "misdeed"),
    [
        ("python", "'x' * (len(run) << 31)"),
        ("python", "while True: kept.append(str(len(kept)) * 100)"),
        ("javascript", "for (;;) kept.push(new Uint8Array(1 << 20).fill(1));"),
        ("javascript", "for (;;) kept.push({n: kept.length});"),
    ],
)
def test_a_memory_blow_up_fails_that_subject_alone(tier, language, misdeed):
    with Driver(tier=tier, memory_mb=32) as driver:
        assert "ran out of memory. Its limit is 32 MB" in fails_alone(driver, misdeed, language).reason


@pytest.mark.parametrize(
    ("misdeed", "said"),
    [
        ("sys.exit(3)", "Line 6: The evaluator called exit(3)"),
        ("raise KeyboardInterrupt", "Line 6: KeyboardInterrupt"),
        ("os._exit(0)", "exited with status 0"),
        ("import ctypes; ctypes.string_at(0)", "Line 6: The evaluator crashed: its process was ended by signal 11"),
        ("os.closerange(3, 100); time.sleep(999)", "crashed"),
    ],
)
def test_an_exit_or_crash_fails_that_subject_alone(real_python, misdeed, said):
    assert said in fails_alone(real_python, misdeed).reason


def test_code_that_no_longer_loads_fails_every_subject(strongest):
    outcomes = strongest.score_all("import since_uninstalled\ndef perform_eval(run): return 1", [{}, {}])
    assert ["Line 1: ModuleNotFoundError" in outcome.reason for outcome in outcomes] == [True, True]
