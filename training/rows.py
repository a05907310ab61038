"""Labelled texts, their fixed folds, and their features."""

import hashlib
import json
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from scorewright.scorers.tuned import Passage, Task, encoder, features, windows
from scorewright.scorers.tuned.encoder import Vector

MODEL_LABELLED = "model-labelled"
FOLDS = 5


@dataclass(frozen=True)
class Row:
    source: str
    group: str
    label: int
    passage: Passage
    windows: list[dict[str, Vector]]
    embedding: Vector
    """Of the whole text, for the baseline."""

    @property
    def fold(self) -> int:
        """It follows from the group's name alone, so no choice made later can move a row."""
        return int.from_bytes(hashlib.sha256(self.group.encode()).digest()[:4]) % FOLDS


def people_labelled(folder: Path, task: Task, states: Callable[[str], Vector]) -> list[Row]:
    lines = map(json.loads, (folder / f"{task}.jsonl").read_bytes().splitlines())
    return [_row(task, fields, states) for fields in lines if fields["text"].strip()]


def model_labelled(task: Task, states: Callable[[str], Vector]) -> list[Row]:
    path = Path(__file__).with_name("model_labelled") / f"{task}.toml"
    return [
        _row(task, group | {"source": MODEL_LABELLED, "group": f"chat {number}", "label": label, "text": text}, states)
        for number, group in enumerate(tomllib.loads(path.read_text("utf-8"))["groups"])
        for label, kind in enumerate(("fine", "problem"))
        for text in group.get(kind, ())
    ]


def cached_encoder(folder: Path) -> Callable[[str], Vector]:
    model = encoder.Encoder()
    folder = folder / encoder.SHA256[encoder.MODEL][:16]
    folder.mkdir(parents=True, exist_ok=True)

    def states(text: str) -> Vector:
        path = folder / f"{hashlib.sha256(text.encode()).hexdigest()}.npy"
        if not path.exists():
            np.save(path, model.states(text))
        return np.load(path)

    return states


def _row(task: Task, fields: dict, states: Callable[[str], Vector]) -> Row:
    context = [fields.get(name) or "" for name in ("assistant", "previous_user")] if task == "perceived_error" else []
    passage = Passage("", fields["text"], *context)
    found = [features.of_window(states(window), window, passage) for window in windows.of_text(passage.text)]
    embedding = features.mean_of(states(passage.text))
    return Row(fields["source"], fields["group"], fields["label"], passage, found, embedding)
