"""Ready-made evaluators: one file each in `data`, with the source of the code ones in `code`."""

from scorewright.evaluators.templates.catalogue import all, get, search
from scorewright.evaluators.templates.creation import create
from scorewright.evaluators.templates.fit import Source, unusable_reasons
from scorewright.evaluators.templates.template import CATEGORIES, Need, RuleSettings, Template

__all__ = [
    "CATEGORIES",
    "Need",
    "RuleSettings",
    "Source",
    "Template",
    "all",
    "create",
    "get",
    "search",
    "unusable_reasons",
]
