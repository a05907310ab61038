"""An example's row in a comparison: what each experiment answered, and how that was scored."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import mean
from typing import Any

import sqlalchemy as sa

from scorewright.api.reads.shapes import preview
from scorewright.datasets import examples
from scorewright.datasets.experiments import Result
from scorewright.traces import documents, feedback, feedback_stats
from scorewright.traces.run import Run


@dataclass(frozen=True)
class Repetition:
    run: Run
    outputs: Any
    error: Any
    feedback: list[dict[str, Any]]


@dataclass(frozen=True)
class Cell:
    repetitions: list[Repetition] = field(default_factory=list)

    def scores(self) -> dict[str, float | str]:
        """By key, the mean of the repetitions' means as in the paired difference, or else the labels."""
        means, labels = defaultdict(list), defaultdict(set)
        for repetition in self.repetitions:
            for key, stats in feedback_stats.of_records(repetition.feedback).items():
                if stats["avg"] is not None:
                    means[key].append(stats["avg"])
                labels[key].update(stats["values"])
        return {
            key: mean(means[key]) if means[key] else ", ".join(sorted(labels[key]))
            for key in sorted(labels)
            if means[key] or labels[key]
        }


@dataclass(frozen=True)
class Row:
    example_id: str
    inputs: Any
    outputs: Any
    cells: defaultdict[str | None, Cell]
    """By experiment."""


def rows(conn: sa.Connection, found: Sequence[Result], comparative_id: str | None, *, in_full: bool) -> list[Row]:
    """Unless they are `in_full`, inputs, outputs and errors are cut to the start of their text."""

    def shown(value: Any) -> Any:
        return value if in_full else preview(value)

    runs = [run for result in found for run in result.runs]
    records = feedback.by_run(conn, [run.seq for run in runs])
    repetitions = {}
    for run, (_, outputs, error) in zip(runs, documents.contents(conn, runs), strict=True):
        kept = [
            each
            for each in records.get(run.seq, ())
            if not comparative_id or each.get("comparative_experiment_id") in (None, comparative_id)
        ]
        repetitions[run.seq] = Repetition(run, shown(outputs), shown(error), kept)
    made = []
    for result in found:
        example = examples.parsed(result.example)
        row = Row(example.id, shown(example.inputs), shown(example.outputs), defaultdict(Cell))
        for run in result.runs:
            row.cells[run.project_id].repetitions.append(repetitions[run.seq])
        made.append(row)
    return made
