"""A rule, and what follows from its settings."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from scorewright import filters
from scorewright.errors import Invalid
from scorewright.evaluators import definitions
from scorewright.evaluators.definitions import Definition
from scorewright.evaluators.store import Evaluator
from scorewright.traces.documents import Include
from scorewright.traces.selection import Selection


def include_for(definition: Definition, *, stats: bool) -> Include:
    needs = definitions.needs(definition)
    return Include(feedback=True, stats=stats, children="children" in needs, attachments="attachments" in needs)


@dataclass(frozen=True, kw_only=True)
class Rule:
    id: str
    workspace_id: str
    project_id: str | None = None
    dataset_id: str | None = None
    """It is attached to one or the other."""
    evaluator_id: str
    name: str
    filter: str | None = None
    trace_filter: str | None = None
    tree_filter: str | None = None
    thread_filter: str | None = None
    group_by: Literal["thread_id", "trajectory_id"] | None = None
    """Either makes it a thread rule. A job's run is then the last turn that it covers."""
    spend_limit: int | None = None
    """Nano-dollars a week. None means the workspace's default."""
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
    def thread_selection(self) -> Selection:
        try:
            return Selection(filters.parse(self.thread_filter))
        except Invalid as error:
            raise Invalid(f"thread_filter: {error}") from None

    @property
    def resource_id(self) -> str:
        return self.project_id or self.dataset_id or ""

    @cached_property
    def include(self) -> Include:
        """What the evaluator is given of each run."""
        return include_for(self.evaluator.definition, stats=self.include_extended_stats)

    @property
    def waits_for_trace(self) -> bool:
        """Tokens and costs are summed over children, so extended stats wait too. A thread rule waits longer anyway."""
        return not self.group_by and (self.selection.reads_trace or self.include.children or self.include.stats)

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
