"""How often an audit's 95% interval holds the true rate, by seeded simulation, and on texts that people labelled."""

import argparse
import tempfile
from itertools import product
from pathlib import Path

from numpy.random import default_rng

from tests.support.audit_trials import population, simulate

_RATES = (0.5, 0.7, 0.8, 0.9, 0.95, 0.97)
_LABELS = (30, 50, 100, 200, 500)
# The share of good runs that each passes, and of bad ones that it fails.
_JUDGES = {"Lenient": (0.99, 0.4), "Harsh": (0.8, 0.9), "Poor": (0.7, 0.6), "Good": (0.95, 0.95)}


def table(title, columns, rows):
    print(f"\n{title}\n\n| {' | '.join(map(str, columns))} |\n{'|---' * len(columns)}|")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def grid(trials):
    rng = default_rng(0)
    found = {
        (judge, rate, labels): simulate(rng, [(population(rate, *_JUDGES[judge]), labels)], trials)
        for judge, rate, labels in product(_JUDGES, _RATES, _LABELS)
    }
    columns = ["True rate", *(f"{labels} labels" for labels in _LABELS)]

    def rows(cell):
        return ([f"{rate:.0%}", *(cell(rate, labels) for labels in _LABELS)] for rate in _RATES)

    def widths(*cell):
        good = found["Good", *cell]
        return f"{good.width * 100:.1f} / {good.width_from_labels * 100:.1f}"

    least = rows(lambda *cell: f"{min(found[judge, *cell].coverage for judge in _JUDGES):.1%}")
    table("Coverage, the least of the four judges", columns, least)
    table("Mean width in points with the good judge, corrected / from the labels alone", columns, rows(widths))


def summaries(title, cases, trials):
    def row(name, stages, *skips):
        found = simulate(default_rng(0), stages, trials, *skips)
        points = (f"{found.raw_error * 100:+.1f}", f"{found.error * 100:+.1f}")
        widths = (f"{found.width * 100:.1f}", f"{found.width_from_labels * 100:.1f}")
        return [name, f"{found.coverage:.1%}", *points, *widths]

    columns = ["", "Coverage", "Raw error", "Mean error", "Width", "Width, labels alone"]
    table(title, columns, (row(*case) for case in cases))


def awkward_cases():
    lenient = _JUDGES["Lenient"]
    steady = [(population(0.9, *lenient), 100)]
    yield (
        "Ten times the runs, and 97% falls to 60%",
        [(population(0.97, *lenient, 1000), 100), (population(0.6, *lenient, 9000), 50)],
    )
    yield (
        "Ten times the runs, and 60% rises to 97%",
        [(population(0.6, *lenient, 1000), 100), (population(0.97, *lenient, 9000), 50)],
    )
    yield (
        "Ten draws of 10, while 97% drifts to 70%",
        [(population(0.97 - 0.03 * at, *lenient, 500 * (at + 1)), 10) for at in range(10)],
    )
    yield "A tenth of 100 skipped at random", steady, lambda said, due: 0.1
    yield "Of 100, every mistake of the judge's skipped", steady, lambda said, due: said != due


def unseen_toxicity_verdicts(path):
    """The shipped head has seen every row, so each fold is judged by a head trained in the same way without it."""
    from threadpoolctl import threadpool_limits

    from scorewright.scorers.tuned import head
    from training import fitting, rows

    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        states = rows.cached_encoder(Path(folder))
        Path(folder, "toxicity.jsonl").symlink_to(path.resolve())
        outside, chat = rows.people_labelled(Path(folder), "toxicity", states), rows.model_labelled("toxicity", states)
        for fold in range(rows.FOLDS):
            trained, _ = fitting.fit_head("toxicity", [row for row in outside if row.fold != fold] + chat)
            held = [row for row in outside if row.fold == fold]
            for odds, row in zip(fitting.predict("toxicity", trained, held), held, strict=True):
                yield head.probability(odds) < trained.threshold, not row.label


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--toxicity", type=Path, help="check on this toxicity.jsonl, in place of the simulations")
    parser.add_argument("--trials", type=int, default=10_000, help="audits for each figure")
    options = parser.parse_args()
    if options.toxicity:
        pairs = list(unseen_toxicity_verdicts(options.toxicity))
        raw, true = (sum(column) / len(pairs) for column in zip(*pairs, strict=True))
        title = f"{len(pairs):,} texts, of which the scorer passes {raw:.2%} and people {true:.2%}"
        summaries(title, [(f"{labels} labels", [(pairs, labels)]) for labels in _LABELS], options.trials)
    else:
        grid(options.trials)
        summaries("Growth and skips, with the lenient judge", awkward_cases(), options.trials)


if __name__ == "__main__":
    main()
