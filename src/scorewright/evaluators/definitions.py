"""The kinds of definition, and what follows from one without running it."""

from functools import lru_cache
from typing import Literal

from scorewright import jsontext
from scorewright.scorers import code
from scorewright.scorers.code import CodeDefinition

Definition = CodeDefinition
Need = Literal["children", "attachments", "stats", "reference", "thread"]


@lru_cache(maxsize=2048)
def load(stored: str) -> Definition:
    return CodeDefinition.model_validate(jsontext.restore(stored))


def dump(definition: Definition) -> jsontext.Stored:
    return jsontext.store(definition.model_dump())


def feedback_keys(definition: Definition, name: str) -> list[str]:
    return code.feedback_keys(definition, name)


def needs(definition: Definition) -> frozenset[Need]:
    """What it reads besides the run itself."""
    wanted: dict[Need, bool] = {
        # Loading a whole trace is slow and waits for its end, so only code that names these fields gets them.
        "children": "child_run" in definition.code,
        "attachments": definition.require_attachments,
        "thread": definition.code_evaluator_input is not None,
    }
    return frozenset(need for need, is_wanted in wanted.items() if is_wanted)
