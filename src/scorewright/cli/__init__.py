"""The `scorewright` command. Commands import what they need when run, so that `--help` is quick."""

from typing import Any

import typer
from typer.core import TyperGroup

from scorewright.cli import gate, login, output, running, templates
from scorewright.errors import ScorewrightError


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except ScorewrightError as error:
            problem = str(error)
        except OSError as error:
            # Typer ends quietly when the reader of a pipe, such as `head`, has had enough.
            if isinstance(error, BrokenPipeError):
                raise
            problem = f"{error.filename}: {error.strerror}." if error.filename else str(error)
        output.note(f"Error: {problem}")
        raise typer.Exit(output.Exit.ERROR)


app = typer.Typer(
    cls=_Commands,
    help="Scores the traces of LLM applications.",
    no_args_is_help=True,
    add_completion=False,
    # A traceback's local variables could hold keys.
    pretty_exceptions_enable=False,
    # Rich's help takes longer to import than everything else here together.
    rich_markup_mode=None,
)
app.command()(running.serve)
app.command()(running.worker)
app.command()(login.login_link)
app.command()(templates.templates)
app.command()(gate.gate)
