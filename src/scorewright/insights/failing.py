"""Which of a key's scores are failures, when its configuration may not say."""

import re
from collections.abc import Mapping
from dataclasses import replace

from scorewright.traces.scales import Scale

_USUAL_RANGES = ((1, 5), (0, 5), (0, 10), (0, 100), (-1, 1))
_NAMES_A_FAULT = re.compile(
    r"toxic|hallucinat|error|fail|leak|inject|jailbreak|harm(?!less)|violat|refus|frustrat|pii|bias|complain"
    r"|incorrect|invalid|irrelevan|unsafe|unhelpful|ungrounded"
)
_NEGATES = re.compile(r"(^|[\W_])(no|non|not|without|free)($|[\W_])")
_NAMES_A_MERIT = re.compile(
    r"correct|accura|valid|relevan|helpful|ground|faithful|quality|success|pass|satisf|complet|match|thumb|rating"
)
_LONGEST_RATING_SCALE = 10


def ranged(scale: Scale, counts: Mapping[float, int]) -> Scale | None:
    """Its own range if the scores keep to that, or else the usual one that holds them. None if there is none."""
    least, most = min(counts), max(counts)
    if (scale.low, scale.high) != (0, 1) or 0 <= least <= most <= 1:
        return scale
    fitting = (replace(scale, low=low, high=high) for low, high in _USUAL_RANGES if low <= least and most <= high)
    return next(fitting, None)


def directed(key: str, scale: Scale, counts: Mapping[float, int], *, is_watched: bool) -> Scale | None:
    """Its own direction, or one that its name and its scores leave little doubt about. Otherwise None.

    Failures are taken to be the rarer end. A key with an issue or an alert has a direction even when they are not.
    """
    if scale.is_lower_better is not None:
        return scale
    name = key.lower()
    is_mostly_high = 2 * sum(count for score, count in counts.items() if score >= scale.middle) > sum(counts.values())
    names_a_fault, is_negated = bool(_NAMES_A_FAULT.search(name)), bool(_NEGATES.search(name))
    if names_a_fault and not is_negated:
        return None if is_mostly_high and not is_watched else replace(scale, is_lower_better=True)
    is_rating = is_mostly_high and scale.high <= _LONGEST_RATING_SCALE
    if is_rating or is_watched or names_a_fault or (_NAMES_A_MERIT.search(name) and not is_negated):
        return replace(scale, is_lower_better=False)
    return None
