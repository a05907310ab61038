"""The `scorewright` command. Commands import what they need when run, so that `--help` is quick."""

import typer

from scorewright.cli import login, running, templates

app = typer.Typer(
    help="Scores the traces of LLM applications.",
    no_args_is_help=True,
    add_completion=False,
    # A traceback's local variables could hold keys.
    pretty_exceptions_enable=False,
)
app.command()(running.serve)
app.command()(running.worker)
app.command()(login.login_link)
app.command()(templates.templates)
