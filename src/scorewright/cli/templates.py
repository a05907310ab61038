"""Listing the evaluator templates, which needs no server."""

import json
from typing import Annotated

import typer


def templates(as_json: Annotated[bool, typer.Option("--json", help="Print a JSON list.")] = False) -> None:
    """List the evaluator templates."""
    from rich.console import Console
    from rich.table import Column, Table

    from scorewright.evaluators import templates as gallery

    if as_json:
        listed = [each.model_dump(include={"id", "name", "category", "description"}) for each in gallery.all()]
        typer.echo(json.dumps(listed, indent=2))
        return
    table = Table(Column("Id", no_wrap=True), "Name", "Category", "Type", "Needs", box=None, pad_edge=False)
    for each in gallery.all():
        table.add_row(each.id, each.name, each.category, each.definition.type, ", ".join(each.needs))
    Console().print(table)
