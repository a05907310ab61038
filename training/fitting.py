"""Fitting a head and the baseline. Every choice is made by cross-validation within the rows that are passed in."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression

from scorewright.scorers.tuned import Task, encoder, head
from scorewright.scorers.tuned.head import Head
from training.figures import auroc_within_sources
from training.rows import MODEL_LABELLED, Row

_BLOCKS = (("meaning",), ("meaning", "words"), ("meaning", "words", "letters"))
_STRENGTHS = (1, 10, 100)
# Chat with an LLM is the real use, and the smaller part of the data.
_CHAT_WEIGHT = 3
# Of harmless texts. Those for perceived error were picked or written to look like complaints.
_FALSE_ALARMS = {"perceived_error": 0.05, "toxicity": 0.03}

Predictor = Callable[[Sequence[Row]], np.ndarray]


def fit_head(task: Task, rows: Sequence[Row]) -> tuple[Head, np.ndarray]:
    """The calibrated head, and each row's out-of-fold log odds."""

    def fit(choice: tuple[Sequence[str], float], part: Sequence[Row]) -> Predictor:
        return partial(predict, task, _fit_windows(*choice, part))

    choice, unseen = _choose(list(product(_BLOCKS, _STRENGTHS)), fit, rows)
    labels = np.array([row.label for row in rows])
    scaling = LogisticRegression(C=100).fit(unseen[:, None], labels)
    slope, shift = scaling.coef_.item(), scaling.intercept_.item()
    unseen = unseen * slope + shift

    is_chat = np.array([row.source == MODEL_LABELLED for row in rows])
    harmless = (unseen[(labels == 0) & kind] for kind in (is_chat, ~is_chat))
    bar = max(np.quantile(each, 1 - _FALSE_ALARMS[task]) for each in harmless if len(each))
    raw = _fit_windows(*choice, rows)
    calibrated = replace(
        raw,
        threshold=round(head.probability(max(bar, 0)), 3),
        bias=round(raw.bias * slope + shift, 3),
        weights={name: np.round(block * slope, 3) for name, block in raw.weights.items()},
    )
    return calibrated, unseen


def predict(task: Task, trained: Head, rows: Sequence[Row]) -> np.ndarray:
    return np.array([head.of_passage(task, [trained.log_odds(each) for each in row.windows]) for row in rows])


def fit_baseline(rows: Sequence[Row]) -> Predictor:
    """Logistic regression on the embedding of the text."""

    def fit(strength: float, part: Sequence[Row]) -> Predictor:
        model = LogisticRegression(C=strength, max_iter=1000)
        model.fit([row.embedding for row in part], [row.label for row in part])
        return lambda others: model.decision_function([row.embedding for row in others])

    return fit(_choose(_STRENGTHS, fit, rows)[0], rows)


def _choose(choices: Sequence, fit: Callable[..., Predictor], rows: Sequence[Row]) -> tuple:
    """The choice that ranks unseen rows best, and its log odds for them."""
    folds = np.array([row.fold for row in rows])
    tried = []
    for choice in choices:
        unseen = np.zeros(len(rows))
        for fold in set(folds):
            predictor = fit(choice, [row for row in rows if row.fold != fold])
            unseen[folds == fold] = predictor([row for row in rows if row.fold == fold])
        tried.append((choice, unseen))
    labels, sources = np.array([row.label for row in rows]), np.array([row.source for row in rows])
    return max(tried, key=lambda each: auroc_within_sources(labels, each[1], sources))


def _fit_windows(blocks: Sequence[str], strength: float, rows: Sequence[Row]) -> Head:
    """Each outside source has an intercept of its own, which is then dropped.

    Sources differ widely in how many of their rows are positive, and the head would otherwise learn their styles.
    """
    outside = sorted({row.source for row in rows} - {MODEL_LABELLED})
    cut = [(row, window) for row in rows for window in row.windows]
    table = [
        np.concatenate([*(window[name] for name in blocks), np.float32([row.source == each for each in outside])])
        for row, window in cut
    ]
    model = LogisticRegression(C=strength, max_iter=1000)
    shares = [(_CHAT_WEIGHT if row.source == MODEL_LABELLED else 1) / len(row.windows) for row, _ in cut]
    model.fit(csr_array(np.array(table)), [row.label for row, _ in cut], shares)
    ends = np.cumsum([len(cut[0][1][name]) for name in blocks])
    weights = dict(zip(blocks, np.split(np.float64(model.coef_[0]), ends), strict=False))
    return Head(encoder.SHA256[encoder.MODEL], 0.5, model.intercept_.item(), weights)
