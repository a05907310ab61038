"""LLM judges: a prompt in, one validated verdict out."""

from scorewright.scorers.judge.definition import FeedbackField, JudgeDefinition
from scorewright.scorers.judge.scoring import estimate, render, score
from scorewright.scorers.judge.structured import from_manifest, from_structured, to_structured

__all__ = [
    "FeedbackField",
    "JudgeDefinition",
    "estimate",
    "from_manifest",
    "from_structured",
    "render",
    "score",
    "to_structured",
]
