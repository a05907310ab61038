"""A rule, and what follows from its settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from scorewright import filters
from scorewright.errors import Invalid
from scorewright.evaluators import definitions
from scorewright.evaluators.definitions import Definition, ModelDefinition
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
    evaluator_id: str | None = None
    """A rule with none has only actions."""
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
    add_to_annotation_queue_id: str | None = None
    add_to_dataset_id: str | None = None
    add_to_dataset_prefer_correction: bool = False
    webhooks: Mapping[str, str] = field(default_factory=dict, compare=False)
    """By id. These and the secret are encrypted, and `webhooks.saved` reads them."""
    webhook_secret: str | None = None
    extend_only: bool = False
    """Upgrades every trace that it matches. The next four upgrade those that were scored, queued, added or posted."""
    extend_evaluator_trace_retention: bool = False
    extend_annotation_queue_trace_retention: bool = True
    extend_dataset_trace_retention: bool = False
    extend_webhook_trace_retention: bool = False
    is_enabled: bool = True
    disabled_reason: str | None = None
    """Set when it was the server that turned it off."""
    is_transient: bool = False
    """It scores no live runs, and deletes itself when its backfill is done."""
    active_since: int
    """When it was attached or last resumed. What came earlier is for a backfill."""
    created_at: int
    updated_at: int
    evaluator: Evaluator | None = field(default=None, compare=False)
    evaluator_version: int | None = None

    @property
    def required_evaluator(self) -> Evaluator:
        """For work that makes no sense without one."""
        if self.evaluator is None:
            raise Invalid(f'The rule "{self.name}" has only actions, and no evaluator.')
        return self.evaluator

    @property
    def model_definition(self) -> ModelDefinition | None:
        """The evaluator's definition, if it calls a model."""
        definition = self.evaluator.definition if self.evaluator else None
        return definition if isinstance(definition, ModelDefinition) else None

    @property
    def has_actions(self) -> bool:
        return bool(self.add_to_annotation_queue_id or self.add_to_dataset_id or self.webhooks or self.extend_only)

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
        if self.evaluator is None:
            return Include(stats=self.include_extended_stats)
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
