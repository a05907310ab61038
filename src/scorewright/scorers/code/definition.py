"""What a code evaluator is, and the bounds within which it runs."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

import pydantic

MAX_CODE_LENGTH = 100_000

ThreadInput = Literal["thread", "all_messages", "human_ai_pairs", "first_human_last_ai", "trajectory"]


class CodeDefinition(pydantic.BaseModel, frozen=True):
    type: Literal["code"] = "code"
    code: str
    language: Literal["python", "javascript"] = "python"
    dependencies: str | None = None
    """Requirement lines, or a package.json. They are checked against the sandbox and never installed."""
    require_attachments: bool = False
    code_evaluator_input: ThreadInput | None = None
    advanced_features_enabled: bool = False
    """Echoed for LangSmith's clients. It changes nothing."""


@dataclass(frozen=True)
class Limits:
    timeout_seconds: float = 10
    """For one subject, and for the code's top level."""
    memory_mb: int = 1024
    """For one worker, on top of the interpreter and the libraries that the code imports."""
    packages: tuple[str, ...] = ()
    """Installed packages that code may import, besides the usual ones."""
    processes: int = 200


class Tier(StrEnum):
    """The ways to confine code, strongest first."""

    LANDLOCK = "landlock"
    SECCOMP = "seccomp"
    MONTY = "monty"
