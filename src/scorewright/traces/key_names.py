"""What a feedback key's name says of its direction, for keys whose configuration does not."""

import re

_NAMES_A_FAULT = re.compile(
    r"toxic|hallucinat|error|fail|leak|inject|jailbreak|harm(?!less)|violat|refus|frustrat|pii|bias|complain"
    r"|incorrect|invalid|irrelevan|unsafe|unhelpful|ungrounded"
)
_NEGATES = re.compile(r"(^|[\W_])(no|non|not|without|free)($|[\W_])")
_NAMES_A_MERIT = re.compile(
    r"correct|accura|valid|relevan|helpful|ground|faithful|quality|success|pass|satisf|complet|match|thumb|rating"
)
_NAMES_AN_EXPENSE = re.compile(r"latency|duration|cost|distance|perplexity|(^|[\W_])(loss|tokens|seconds|ms)($|[\W_])")


def names_a_fault(key: str) -> bool:
    return bool(_NAMES_A_FAULT.search(key.lower())) and not _NEGATES.search(key.lower())


def names_a_merit(key: str) -> bool:
    """Such as `correct`, or `no_leak`."""
    name = key.lower()
    return bool((_NAMES_A_FAULT if _NEGATES.search(name) else _NAMES_A_MERIT).search(name)) and not names_a_fault(key)


def suggests_lower_is_better(key: str) -> bool:
    return names_a_fault(key) or bool(_NAMES_AN_EXPENSE.search(key.lower()))
