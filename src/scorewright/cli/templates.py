"""Listing the evaluator templates, which needs no server."""

from scorewright.cli import output
from scorewright.cli.output import AsJson


def templates(as_json: AsJson = False) -> None:
    """List the evaluator templates."""
    from scorewright.evaluators import templates as gallery

    if as_json:
        output.emit([each.model_dump(include={"id", "name", "category", "description"}) for each in gallery.all()])
        return
    rows = ([each.id, each.name, each.category, each.definition.type, ", ".join(each.needs)] for each in gallery.all())
    output.table(["Id", "Name", "Category", "Type", "Needs"], rows)
