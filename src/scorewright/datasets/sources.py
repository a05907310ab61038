"""Examples that take their content from a stored run."""

from collections.abc import Collection
from dataclasses import replace

import sqlalchemy as sa

from scorewright import jsontext
from scorewright.datasets.examples import NewExample
from scorewright.datasets.files import File
from scorewright.errors import Invalid
from scorewright.traces import documents, queries
from scorewright.traces.documents import Include


def fill(
    conn: sa.Connection, workspace_id: str, item: NewExample, *, with_io: bool, attachment_names: Collection[str] = ()
) -> NewExample:
    """Copy the source run's inputs and outputs, and these of its attachments, where the example has none."""
    if item.source_run_id is None:
        raise Invalid(f"Example {item.id}: Give the source_run_id of the run to copy from.")
    run = queries.get(conn, workspace_id, item.source_run_id)
    (document,) = documents.build(conn, [run], Include(payload=with_io, attachments=bool(attachment_names)))
    if with_io:
        inputs, outputs = jsontext.loads(jsontext.dumps([document["inputs"], document["outputs"]]))
        item = replace(item, inputs=item.inputs or inputs, outputs=item.outputs or outputs)
    copied = {}
    for name in attachment_names:
        if name not in document["attachments"]:
            raise Invalid(f'The run {run.id} has no attachment "{name:.100}".')
        copied[name] = File(**document["attachments"][name])
    return replace(item, attachments={**copied, **item.attachments})
