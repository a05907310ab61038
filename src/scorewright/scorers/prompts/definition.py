"""What the definitions of judges and decision models have in common."""

import re
from abc import abstractmethod
from collections import Counter
from typing import Any, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ModelWrapValidatorHandler,
    ValidationError,
    field_validator,
    model_validator,
)

from scorewright.errors import Invalid
from scorewright.scorers.contract import MAX_KEY_LENGTH
from scorewright.scorers.prompts.paths import Need
from scorewright.scorers.prompts.templates import Prompt, PromptMessage, compile_prompt


class Checked(BaseModel):
    # A limit on strings also makes pydantic refuse half of a surrogate pair, which no provider could be sent.
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True, str_max_length=200_000
    )


class PromptedDefinition(Checked):
    """Any fault in one raises `Invalid`, never pydantic's own error."""

    messages: tuple[PromptMessage, ...] = Field(min_length=1, max_length=100)
    variable_mapping: dict[str, str] = Field(default_factory=dict)
    connection: str | None = None
    """A connection's name or id. None means the default."""
    model: str | None = None
    """Takes the place of the connection's model name."""

    @property
    @abstractmethod
    def feedback_keys(self) -> list[str]: ...

    @property
    def prompt(self) -> Prompt:
        return compile_prompt(self.messages, tuple(self.variable_mapping.items()))

    @property
    def reads(self) -> frozenset[Need]:
        """What the subject must hold beyond the run itself."""
        return self.prompt.reads

    @field_validator("model")
    @classmethod
    def _check_model(cls, model: str | None) -> str | None:
        # Azure, Gemini and Bedrock put the name in the URL, where it must not choose another endpoint.
        if model and (".." in model or not re.fullmatch(r"[\w.:/@+-]{1,256}", model, re.ASCII)):
            raise ValueError("a model's name holds only letters, digits and . : / @ + _ -")
        return model or None

    @model_validator(mode="wrap")
    @classmethod
    def _check(cls, data: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        try:
            definition = handler(data)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"])) or "The definition"
            raise Invalid(f"{place}: {first['msg'].removeprefix('Value error, ')}.") from None
        for key, count in Counter(definition.feedback_keys).items():
            if not key.strip() or len(key) > MAX_KEY_LENGTH:
                raise Invalid(f"A feedback key must have 1 to {MAX_KEY_LENGTH} characters.")
            if count > 1:
                raise Invalid(f'The feedback key "{key}" is used twice.')
        if not any(message.template.strip() for message in definition.prompt.messages):
            raise Invalid("The prompt is empty.")
        return definition


def read_pairs(pairs: Any, template_format: Any) -> list[dict[str, Any]]:
    """Messages from LangSmith's list of `[role, template]`."""
    if not isinstance(pairs, list | tuple) or not all(isinstance(p, list | tuple) and len(p) == 2 for p in pairs):
        raise Invalid('prompt must be a list of [role, template] pairs, such as [["human", "Grade {{output}}"]].')
    if not template_format:
        # Mustache is the default, but a prompt whose only variables are in single braces is plainly not that.
        text = "".join(str(template) for _, template in pairs)
        single = re.search(r"(?<!\{)\{\w+\}", text) and not re.search(r"\{\{\s*[\w#^{&]", text)
        template_format = "f-string" if single else "mustache"
    return [{"role": role, "template": template, "template_format": template_format} for role, template in pairs]
