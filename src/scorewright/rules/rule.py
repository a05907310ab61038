"""A rule, and what follows from its settings."""

from dataclasses import dataclass, field
from functools import cached_property

from scorewright import filters
from scorewright.evaluators import definitions
from scorewright.evaluators.store import Evaluator
from scorewright.traces.documents import Include
from scorewright.traces.selection import Selection


@dataclass(frozen=True, kw_only=True)
class Rule:
    id: str
    workspace_id: str
    project_id: str
    evaluator_id: str
    name: str
    filter: str | None = None
    trace_filter: str | None = None
    tree_filter: str | None = None
    sampling_rate: float = 1.0
    include_extended_stats: bool = False
    is_enabled: bool = True
    is_transient: bool = False
    """It scores no live runs, and deletes itself when its backfill is done."""
    active_since: int
    """When it was attached or last resumed. What came earlier is for a backfill."""
    created_at: int
    updated_at: int
    evaluator: Evaluator = field(compare=False)
    evaluator_version: int

    @cached_property
    def selection(self) -> Selection:
        return Selection.parse(self.filter, self.trace_filter, self.tree_filter)

    @cached_property
    def include(self) -> Include:
        """What the evaluator is given of each run."""
        needs = definitions.needs(self.evaluator.definition)
        return Include(
            feedback=True,
            stats=self.include_extended_stats,
            children="children" in needs,
            attachments="attachments" in needs,
        )

    @property
    def waits_for_trace(self) -> bool:
        """Tokens and costs are summed over children, so extended stats wait too."""
        return self.selection.reads_trace or self.include.children or self.include.stats

    @cached_property
    def feedback_keys(self) -> frozenset[str] | None:
        """The keys that its filters read, or None if they read any."""
        nodes = (self.selection.filter, self.selection.trace_filter, self.selection.tree_filter)
        found = [filters.feedback_keys(node) for node in nodes if node]
        return None if None in found else frozenset[str]().union(*filter(None, found))

    @cached_property
    def reads_feedback_of_trace(self) -> bool:
        nodes = (self.selection.trace_filter, self.selection.tree_filter)
        return any(node and filters.feedback_keys(node) != frozenset() for node in nodes)

    def is_chained_to(self, keys: list[str]) -> bool:
        return self.feedback_keys is None or not self.feedback_keys.isdisjoint(keys)
