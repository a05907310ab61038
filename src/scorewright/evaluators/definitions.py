"""The kinds of definition, and what follows from one without running it."""

import re
from functools import lru_cache

from scorewright import jsontext
from scorewright.scorers import code
from scorewright.scorers.code import CodeDefinition
from scorewright.scorers.contract import THREAD_VIEWS
from scorewright.scorers.decision import DecisionDefinition
from scorewright.scorers.judge import JudgeDefinition
from scorewright.scorers.prompts.paths import Need
from scorewright.scorers.tuned import TunedDefinition

ModelDefinition = JudgeDefinition | DecisionDefinition
"""Those that call a model over a connection, and so can cost money."""
Definition = CodeDefinition | TunedDefinition | ModelDefinition

KINDS: dict[str, type[Definition]] = {
    "code": CodeDefinition,
    "llm": JudgeDefinition,
    "decision_model": DecisionDefinition,
    "tuned": TunedDefinition,
}


@lru_cache(maxsize=2048)
def load(stored: str) -> Definition:
    fields = jsontext.restore(stored)
    return KINDS[fields["type"]].model_validate(fields)


def dump(definition: Definition) -> jsontext.Stored:
    return jsontext.store(definition.model_dump())


def wire_type(definition: Definition) -> str:
    """LangSmith's clients know a tuned evaluator as a managed one of the type "llm"."""
    return "llm" if isinstance(definition, TunedDefinition) else definition.type


def feedback_keys(definition: Definition, name: str) -> list[str]:
    return code.feedback_keys(definition, name) if isinstance(definition, CodeDefinition) else definition.feedback_keys


def needs(definition: Definition) -> frozenset[Need]:
    """What it reads besides the run itself."""
    if not isinstance(definition, CodeDefinition):
        return definition.reads
    wanted: dict[Need, bool] = {
        # Loading a whole trace is slow and waits for its end, so only code that names these fields gets them.
        "children": "child_run" in definition.code,
        "attachments": definition.require_attachments,
        "thread": definition.code_evaluator_input is not None,
    }
    return frozenset(need for need, is_wanted in wanted.items() if is_wanted)


def thread_views(definition: Definition) -> frozenset[str]:
    """The views of a thread that it reads, when it is given one."""
    if isinstance(definition, TunedDefinition):
        return frozenset({"human_ai_pairs"})
    if not isinstance(definition, CodeDefinition):
        return frozenset(str(path.steps[0]) for path in definition.prompt.paths.values()).intersection(THREAD_VIEWS)
    named = {view for view in THREAD_VIEWS if re.search(rf"\.{view}\b", definition.code)}
    if definition.code_evaluator_input:
        named.add(definition.code_evaluator_input)
    return frozenset(named or {"all_messages"})
