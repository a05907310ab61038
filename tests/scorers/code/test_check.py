import pytest

from scorewright.errors import Invalid
from scorewright.scorers.code import Tier
from tests.scorers.code.driver import Driver

ENTRY = "def perform_eval(run, example): return {'score': 1}\n"
JS_ENTRY = "function performEval(run) { return 1 }\n"


@pytest.mark.parametrize(
    ("code", "said"),
    [
        (ENTRY + "def broken(:\n", "Line 2: SyntaxError"),
        (ENTRY + "return 1", "Line 2: SyntaxError: 'return' outside function"),
        (ENTRY + "\0", "null bytes"),
        (ENTRY + "x = " + "-" * 50_000 + "1", "nested too deeply"),
        (ENTRY + "#" * 100_000, "the most is 100,000"),
        ("def score(run): return 1", r"no function to call. Define perform_eval\(run\)"),
        ("\ndef perform_eval(a, b, c): return 1", "Line 2: perform_eval takes the wrong arguments"),
        ("def perform_eval(): return 1", "Line 1: perform_eval takes the wrong arguments"),
        (ENTRY + "limit = 1 / 0", "Line 2: ZeroDivisionError"),
        (ENTRY + "def later():\n    import httpx", 'Line 3: "httpx" cannot be imported'),
        (ENTRY + "def later():\n    import json.nothing", 'Line 3: "json.nothing" cannot be imported'),
        (ENTRY + "from . import x", "single file"),
        (ENTRY + "import antigravity", "cannot be imported"),
        (ENTRY + "try:\n    import httpx\n    httpx.get\nexcept Exception: pass", "Line 3"),
    ],
    ids=lambda text: text[-30:],
)
def test_python_is_refused_with_the_line(each_tier, code, said):
    with pytest.raises(Invalid, match=said):
        each_tier.check(code)


def test_an_import_that_the_code_can_do_without_is_accepted(each_tier):
    code = "try:\n    import httpx\nexcept ImportError:\n    httpx = None\ndef perform_eval(run): return httpx is None"
    each_tier.check(code)
    assert each_tier.score(code).scores[0].score == 1


def test_a_thread_evaluator_must_take_a_context(strongest):
    with pytest.raises(Invalid, match=r"must define evaluate\(ctx\)"):
        strongest.check(ENTRY, code_evaluator_input="thread")


def test_an_endless_top_level_is_refused():
    with Driver(timeout_seconds=0.3) as driver, pytest.raises(Invalid, match="time limit"):
        driver.check(ENTRY + "while True: pass")


@pytest.mark.parametrize(
    ("dependencies", "said"),
    [
        ("# tools\nnumpy>=1\nhttpx", 'Line 3 of the dependencies: "httpx" is not .* SCOREWRIGHT_SANDBOX_PACKAGES'),
        ("numpy==0.1", "the sandbox has numpy .* Loosen"),
        ("-r other.txt", "is not a requirement"),
    ],
)
def test_dependencies_that_the_sandbox_lacks_are_refused(real_python, dependencies, said):
    real_python.check(ENTRY, dependencies="NumPy>=1  # fine\n\nhttpx; python_version < '3'")
    with pytest.raises(Invalid, match=said):
        real_python.check(ENTRY, dependencies=dependencies)


def test_a_missing_science_extra_is_named(real_python, monkeypatch):
    monkeypatch.setattr("scorewright.scorers.code.libraries._USUAL", ("numpy",))
    with Driver() as driver, pytest.raises(Invalid, match=r'Line 1: "sklearn.cluster" .*pip install .*scikit-learn'):
        driver.check("from sklearn.cluster import KMeans\n" + ENTRY)


@pytest.mark.parametrize("code", ["import numpy", "import difflib", "def each():\n    yield 1"])
def test_monty_says_that_it_is_a_subset(code):
    with Driver(tier=Tier.MONTY) as driver, pytest.raises(Invalid, match=r"Line \d: .*(numpy|difflib|yield).* subset"):
        driver.check(ENTRY + code)


@pytest.mark.parametrize(
    ("code", "dependencies", "said"),
    [
        (JS_ENTRY + "let x = (;", None, "Line 2: SyntaxError"),
        (JS_ENTRY + "null.x", None, "Line 2: TypeError"),
        ("function score() {}", None, "no function to call"),
        ("function performEval(a, b, c) {}", None, "Line 1: performEval takes the wrong arguments"),
        (JS_ENTRY + "function f() { require('lodash') }", None, 'Line 2: "lodash" cannot be imported'),
        (JS_ENTRY + "import { z } from 'zod'", None, 'Line 2: "zod" cannot be imported'),
        (JS_ENTRY, '{"dependencies": {"zod": "^3"}}', '"zod" is not available'),
        (JS_ENTRY, "zod@3", '"zod@3" is not available'),
    ],
)
def test_javascript_is_refused_with_the_line(strongest, code, dependencies, said):
    with pytest.raises(Invalid, match=said):
        strongest.check(code, language="javascript", dependencies=dependencies)


def test_javascript_that_only_mentions_modules_is_accepted(strongest):
    code = "// require('a')\nfunction performEval(run) { return {import: \"require('b')\"} }"
    strongest.check(code, language="javascript", dependencies='{"name": "mine", "dependencies": {}}')
    assert strongest.score(code, language="javascript").scores[0].key == "import"
