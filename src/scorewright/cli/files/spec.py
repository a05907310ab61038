"""An evaluator as a file describes it. Files and the server are both read into this form, and compared in it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from scorewright.cli.files.yaml_text import Document
from scorewright.evaluators.definitions import KINDS

Fields = dict[str, Any]

LANGUAGES = {".py": "python", ".js": "javascript"}


class Rule(BaseModel):
    """The API's fields, but with names in place of ids, so that a file suits any server."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    project: str | None = None
    dataset: str | None = None
    name: str = Field(min_length=1)
    filter: str | None = None
    trace_filter: str | None = None
    tree_filter: str | None = None
    group_by: Literal["thread_id", "trajectory_id"] | None = None
    thread_filter: str | None = None
    sampling_rate: float = Field(default=1, ge=0, le=1)
    spend_limit_usd: float | None = Field(default=None, ge=0)
    include_extended_stats: bool = False
    is_enabled: bool = True
    add_to_dataset: str | None = None
    add_to_dataset_prefer_correction: bool = False
    add_to_annotation_queue: str | None = None
    extend_only: bool = False
    extend_evaluator_trace_retention: bool = True
    extend_dataset_trace_retention: bool = False
    extend_annotation_queue_trace_retention: bool = True
    extend_webhook_trace_retention: bool = False

    @field_validator("filter", "trace_filter", "tree_filter", "thread_filter")
    @classmethod
    def _trim(cls, text: str | None) -> str | None:
        return (text or "").strip() or None

    @field_validator("spend_limit_usd")
    @classmethod
    def _round_as_stored(cls, usd: float | None) -> float | None:
        return usd and round(usd, 9)

    @model_validator(mode="after")
    def _has_one_place(self) -> Self:
        if bool(self.project) == bool(self.dataset):
            raise ValueError("A rule needs either a project or a dataset")
        if self.dataset and self.group_by:
            raise ValueError("A dataset has no threads, so its rule cannot have group_by")
        return self

    @property
    def place(self) -> str:
        return f'project "{self.project}"' if self.project else f'dataset "{self.dataset}"'


@dataclass
class Spec:
    name: str
    type: str
    definition: Fields
    """Without the fields that have their defaults."""
    metadata: Fields = field(default_factory=dict)
    is_lower_score_better: dict[str, bool] = field(default_factory=dict)
    rules: list[Rule] = field(default_factory=list)

    def content(self) -> tuple[object, ...]:
        return self.name, self.type, self.definition, self.metadata

    def as_body(self, definition: Fields | None = None) -> Fields:
        """The fields in which the API takes the definition, or changes to it."""
        if self.type == "tuned":
            return {"template": f"{self.definition['task']}_tuned"}
        given = self.definition if definition is None else definition
        return {"type": self.type, "code_evaluator" if self.type == "code" else "llm_evaluator": given}

    def rule_fields(self, rule: Rule) -> Fields:
        return rule.model_dump(exclude_defaults=True, exclude={"name"} if rule.name == self.name else None)

    def as_fields(self, code_file: str) -> Fields:
        """As they stand in the YAML."""
        definition = {name: value for name, value in self.definition.items() if name not in ("code", "language")}
        head = {"name": self.name, "type": self.type} | ({"file": code_file} if self.type == "code" else {})
        rest = {
            "metadata": self.metadata,
            "is_lower_score_better": self.is_lower_score_better,
            "rules": list(map(self.rule_fields, self.rules)),
        }
        return head | definition | {name: value for name, value in rest.items() if value}


@dataclass
class Written:
    """A spec, and where it was read."""

    spec: Spec
    document: Document
    code_path: Path | None = None


def trimmed(kind: str, fields: Fields) -> Fields:
    """A checked definition, without what need not be said."""
    checked = KINDS[kind].model_validate(fields)
    definition = checked.model_dump(mode="json", exclude_defaults=True)
    if kind == "llm":
        # A reader of the file should not have to know these two defaults.
        for part, name in (("messages", "role"), ("feedback", "type")):
            pairs = zip(getattr(checked, part), definition[part], strict=True)
            definition[part] = [{name: getattr(item, name)} | said for item, said in pairs]
    if kind == "code":
        # Git and editors change these on the way.
        definition["code"] = definition["code"].removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    return definition
