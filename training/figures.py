"""AUROC, and its intervals."""

from collections.abc import Callable

import numpy as np
from scipy.stats import rankdata

_RESAMPLES = 2000


def auroc(labels: np.ndarray, scores: np.ndarray) -> float:
    """NaN unless both labels occur."""
    positives, negatives = labels.sum(), (1 - labels).sum()
    if not positives or not negatives:
        return np.nan
    return (rankdata(scores)[labels == 1].mean() - (positives + 1) / 2) / negatives


def auroc_within_sources(labels: np.ndarray, scores: np.ndarray, sources: np.ndarray) -> float:
    """The mean of each source's own, weighted by its positives. Recognising the source earns nothing here."""
    masks = [sources == source for source in np.unique(sources)]
    values = np.ma.masked_invalid([auroc(labels[mask], scores[mask]) for mask in masks])
    return np.ma.average(values, weights=[labels[mask].sum() for mask in masks]) if values.count() else np.nan


def compared(measure: Callable[..., float], baseline: np.ndarray, tuned: np.ndarray, groups: np.ndarray) -> list[str]:
    """The baseline, the head and their paired difference, with 95% intervals from resampling whole groups.

    `measure` takes the positions of some rows, and all the scores.
    """

    def three(at: np.ndarray) -> list[float]:
        before, after = measure(at, baseline), measure(at, tuned)
        return [before, after, after - before]

    members = [np.flatnonzero(groups == group) for group in np.unique(groups)]
    draws = np.random.default_rng(0).integers(len(members), size=(_RESAMPLES, len(members)))
    resampled = [three(np.concatenate([members[each] for each in draw])) for draw in draws]
    lows, highs = np.nanquantile(resampled, [0.025, 0.975], axis=0)
    values = three(np.arange(len(groups)))
    return [f"{value:.3f} ({low:.3f} to {high:.3f})" for value, low, high in zip(values, lows, highs, strict=True)]
