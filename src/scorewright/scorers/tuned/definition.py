"""What a tuned evaluator is, and what it is given."""

from dataclasses import dataclass
from typing import Literal

import pydantic

from scorewright.scorers.prompts.paths import Need

Task = Literal["perceived_error", "toxicity"]


class TunedDefinition(pydantic.BaseModel, frozen=True, extra="forbid"):
    type: Literal["tuned"] = "tuned"
    task: Task
    """Also its feedback key. A true score means that the problem is present."""

    @property
    def feedback_keys(self) -> list[str]:
        return [self.task]

    @property
    def reads(self) -> frozenset[Need]:
        return frozenset({"thread"} if self.task == "perceived_error" else ())


@dataclass(frozen=True, slots=True)
class Passage:
    """One text to judge."""

    place: str
    """Where it is from, as it reads within a sentence: "the output"."""
    text: str
    assistant: str = ""
    """What a user's reply answers."""
    previous_user: str = ""
    """What the assistant was answering."""
