"""What passes along a trace's tree: position flows down from the root, and usage flows up to it.

Both work in any order of arrival, and touch only the runs that a change reaches, never the whole trace.
"""

from collections import defaultdict
from collections.abc import Sequence

from scorewright import clock
from scorewright.traces import merge, usage
from scorewright.traces.run import Run, Usage
from scorewright.traces.run_set import RunSet

MAX_DEPTH = 256
"""Also what ends a cycle of parents."""

_SEGMENT_LENGTH = len(".20270131T093000000000Z") + 36
_PUNCTUATION = str.maketrans("", "", "-:.")


def segment(run: Run) -> str:
    started = clock.to_datetime(run.start_time or 0).isoformat(timespec="microseconds")
    return f"{started[:-6].translate(_PUNCTUATION)}Z{run.id}"


def ancestor_ids(run: Run) -> list[str]:
    """From the root down to the parent, as far as they are known."""
    if run.parent_run_id is None:
        return []
    return [part[-36:] for part in (run.dotted_order or "").split(".")[:-1]] or [run.parent_run_id]


def place(run_set: RunSet, touched: Sequence[Run]) -> None:
    """Derive the dotted order and trace id of runs that came without them, and of those waiting for these."""
    waiting: defaultdict[str, dict[str, Run]] = defaultdict(dict)
    for run in touched:
        if run.dotted_order is None and run.project_id is not None:
            if run.parent_run_id is None:
                run.dotted_order = segment(run)
            else:
                waiting[run.parent_run_id][run.id] = run
    # A missing parent gets an empty row. Its arrival then knows that children may be waiting.
    run_set.load(waiting)

    def was_unplaced(run: Run) -> bool:
        return run.id in run_set.stored and run_set.stored[run.id].dotted_order is None

    candidates = [*filter(was_unplaced, touched), *map(run_set.__getitem__, waiting)]
    parents = [run for run in candidates if run.dotted_order and len(run.dotted_order) < MAX_DEPTH * _SEGMENT_LENGTH]
    while parents:
        for child in run_set.load_unplaced_children([parent.id for parent in parents if was_unplaced(parent)]):
            waiting[child.parent_run_id or ""][child.id] = child
        placed = []
        for parent in parents:
            for child in waiting.pop(parent.id, {}).values():
                child.dotted_order = f"{parent.dotted_order}.{segment(child)}"
                if parent.trace_id and parent.trace_id != child.trace_id:
                    merge.set_trace(child, parent.trace_id)
                if len(child.dotted_order) < MAX_DEPTH * _SEGMENT_LENGTH:
                    placed.append(child)
        parents = placed


def sum_usage(run_set: RunSet, touched: Sequence[Run]) -> None:
    """Pass each change in a run's total on to its parent, and so on up."""
    counted: dict[str, Usage] = {}
    level = [run for run in touched if run.own_usage or run.child_usage or run.total_tokens]
    for _ in range(MAX_DEPTH):
        moves = []
        for run in level:
            total = usage.total(run)
            usage.set_columns(run, total)
            before = counted[run.id] if run.id in counted else run_set.counted_by_parent(run)
            if run.parent_run_id and total != before:
                counted[run.id] = total
                moves.append((run.parent_run_id, total, before))
        if not moves:
            return
        run_set.load(parent_id for parent_id, _, _ in moves)
        for parent_id, total, before in moves:
            parent = run_set[parent_id]
            parent.child_usage = usage.add([parent.child_usage or {}, total], minus=before)
        level = [run_set[parent_id] for parent_id in dict.fromkeys(parent_id for parent_id, _, _ in moves)]
