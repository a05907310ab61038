"""A decision model's state and questions."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from scorewright.errors import Invalid
from scorewright.scorers.prompts import Checked, PromptedDefinition, read_pairs

_PROVIDERS = {
    "typesafe": "system_one",
    "typesafe_compatible": "system_one",
    "openai_decisions": "openai_decisions",
    "azure_openai_decisions": "openai_decisions",
}


class Question(Checked):
    key: str
    type: Literal["noul", "choice", "score"]
    """`noul` is a yes-or-no question."""
    instructions: str = Field(min_length=1)
    yes: str | None = None
    no: str | None = None
    options: tuple[tuple[str, str | None], ...] = ()
    """Names and descriptions. Pairs keep their order in any database; names alone or an object are taken too."""
    levels: tuple[str, ...] = ()
    """Lowest first."""

    @field_validator("options", mode="before")
    @classmethod
    def _accept_names(cls, options: Any) -> Any:
        if isinstance(options, Mapping):
            return list(options.items())
        if isinstance(options, list | tuple):
            return [(option, None) if isinstance(option, str) else option for option in options]
        return options

    @model_validator(mode="after")
    def _check(self) -> Self:
        given = {"noul": self.yes or self.no, "choice": self.options, "score": self.levels}
        for kind, what in (("noul", "yes and no"), ("choice", "options"), ("score", "levels")):
            if given[kind] and kind != self.type:
                raise ValueError(f'"{self.key}" is a {self.type} question, and only a {kind} question takes {what}')
        names = {name for name, _ in self.options if name}
        if bool(self.yes) != bool(self.no):
            raise ValueError(f'"{self.key}" needs both yes and no, or neither')
        if self.type == "choice" and not 2 <= len(names) == len(self.options) <= 255:
            raise ValueError(f'"{self.key}" needs 2 to 255 options, each with a name of its own')
        if self.type == "score" and not 2 <= len(self.levels) <= 10:
            raise ValueError(f'"{self.key}" needs 2 to 10 levels')
        return self

    def for_provider(self) -> dict[str, Any]:
        criteria = {"true": self.yes, "false": self.no} if self.yes else dict(self.options) or list(self.levels) or None
        return {"type": self.type, "instructions": self.instructions, "criteria": criteria}


class DecisionDefinition(PromptedDefinition):
    """The messages, filled and joined, are the state. Their roles are not sent."""

    type: Literal["decision_model"] = "decision_model"
    questions: tuple[Question, ...] = Field(min_length=1, max_length=32)
    provider: Literal["system_one", "openai_decisions"] | None = None
    """The kind of connection that the SDK asked for, to choose one by. Scoring uses the one it is given."""

    @property
    def feedback_keys(self) -> list[str]:
        return [question.key for question in self.questions]


def from_request(body: Mapping[str, Any]) -> DecisionDefinition:
    """From the body of `POST /runs/rules/decision-models`. Its base URL and headers are never looked at."""
    questions, provider = body.get("questions"), body.get("provider")
    if not isinstance(questions, Mapping) or not all(isinstance(question, Mapping) for question in questions.values()):
        raise Invalid("questions must map each feedback key to an object with type and instructions.")
    if provider is not None and str(provider) not in _PROVIDERS:
        raise Invalid(f"provider must be one of: {', '.join(_PROVIDERS)}.")
    return DecisionDefinition.model_validate(
        {
            "messages": read_pairs(body.get("prompt"), body.get("template_format")),
            "questions": [
                {**{name: value for name, value in question.items() if value is not None}, "key": key}
                for key, question in questions.items()
            ],
            "variable_mapping": body.get("variable_mapping") or {},
            "connection": body.get("playground_settings_id") or None,
            "model": body.get("model"),
            "provider": provider and _PROVIDERS[provider],
        }
    )
