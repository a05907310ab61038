"""Train the tuned evaluators' heads, and print their figures beside the baseline's: python -m training DATA_FOLDER

A figure comes from a head whose features, penalty, calibration and threshold were all chosen without the rows that it
is tested on. The model-labelled examples are always in training and never in a test.
"""

import argparse
import json
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import get_args

import numpy as np
from threadpoolctl import threadpool_limits

from scorewright.scorers.tuned import Task, head
from scorewright.scorers.tuned.language import Languages
from scorewright.scorers.tuned.windows import of_text
from training import figures, fitting, rows
from training.rows import Row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with perceived_error.jsonl and toxicity.jsonl")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the encoder's output between runs")
    parser.add_argument("--heads", type=Path, default=head.FOLDER, help="where to write the heads")
    parser.add_argument("--task", choices=get_args(Task), help="only this one")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        states = rows.cached_encoder(options.cache or Path(scratch))
        for task in [options.task] if options.task else get_args(Task):
            outside, chat = rows.people_labelled(options.data, task, states), rows.model_labelled(task, states)
            print(f"\n# {task}: {len(outside)} rows labelled by people, {len(chat)} model-labelled")
            train(task, outside + chat, options.heads)
            report_languages(outside)
            test("Each source held out", task, outside, chat, lambda row: row.source)
            test("Grouped five-fold", task, outside, chat, lambda row: row.fold)


def train(task: Task, everything: Sequence[Row], folder: Path) -> None:
    trained, unseen = fitting.fit_head(task, everything)
    fields = vars(trained) | {"weights": {name: block.tolist() for name, block in trained.weights.items()}}
    (folder / f"{task}.json").write_text(json.dumps(fields, separators=(",", ":")) + "\n")
    print(f"The head uses {', '.join(trained.weights)}, and flags from a probability of {trained.threshold}.")

    print("\nOut-of-fold training rows joined at random, with no problem or with one. This is not a test.\n")
    print("| Texts joined | False alarms | Recall |\n|---|---|---|")
    labels, random = np.array([row.label for row in everything]), np.random.default_rng(0)
    for count in (1, 2, 5, 20, 100):
        harmless = random.choice(unseen[labels == 0], (5000, count))
        mixed = np.column_stack([random.choice(unseen[labels == 1], len(harmless)), harmless[:, 1:]])
        shares = (
            np.mean([head.probability(head.pooled(each)) >= trained.threshold for each in texts])
            for texts in (harmless, mixed)
        )
        print(f"| {count} | {' | '.join(f'{share:.1%}' for share in shares)} |")


def report_languages(outside: Sequence[Row]) -> None:
    languages = Languages()
    passages = [row.passage for row in outside]
    count = sum(
        any(languages.are_foreign(of_text(each.text), [each.previous_user, each.assistant])) for each in passages
    )
    print(f"\n{count} of the {len(outside)} rows have a window that is taken for another language.")


def test(title: str, task: Task, outside: Sequence[Row], chat: list[Row], part_of: Callable[[Row], object]) -> None:
    baseline, tuned, flagged = np.zeros((3, len(outside)))
    for part in set(map(part_of, outside)):
        is_held = np.array([part_of(row) == part for row in outside])
        held, rest = ([row for row in outside if (part_of(row) == part) is side] for side in (True, False))
        trained, _ = fitting.fit_head(task, rest + chat)
        baseline[is_held] = fitting.fit_baseline(rest)(held)
        tuned[is_held] = fitting.predict(task, trained, held)
        flagged[is_held] = [head.probability(each) >= trained.threshold for each in tuned[is_held]]

    labels, sources, groups = (np.array([getattr(row, n) for row in outside]) for n in ("label", "source", "group"))

    def report(name: str, mask: np.ndarray, *, within: bool = True) -> None:
        truth, raised, strata = labels[mask], flagged[mask], sources[mask] if within else np.zeros(mask.sum())
        aurocs = figures.compared(
            lambda at, scores: figures.auroc_within_sources(truth[at], scores[at], strata[at]),
            baseline[mask],
            tuned[mask],
            groups[mask],
        )
        shares = (truth[raised == 1], raised[truth == 1], raised[truth == 0])
        counts = [f"{each.sum():.0f}/{len(each)}" for each in shares]
        print(f"| {name} | {' | '.join(aurocs + counts)} |", flush=True)

    print(f"\n{title}\n\n| Rows | Baseline AUROC | Tuned AUROC | Difference | Precision | Recall | False alarms |")
    print("|---" * 7 + "|")
    for source in np.unique(sources):
        report(source, sources == source)
    report("All, within sources", np.full(len(outside), True))
    report("All, pooled", np.full(len(outside), True), within=False)


if __name__ == "__main__":
    main()
