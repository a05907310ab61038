"""The command that lets the admin into the pages."""

from typing import Annotated

import typer

from scorewright.cli.running import DataDir, reporting_errors
from scorewright.errors import Invalid


def login_link(
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port that the server listens on.")] = 1984,
    data_dir: DataDir = None,
) -> None:
    """Print a one-time sign-in link for the admin."""
    from scorewright import app, settings
    from scorewright.workspaces import sign_ins

    with reporting_errors():
        loaded = settings.load(data_dir=data_dir)
        # Opening would make a new store, whose link no running server knows.
        if not loaded.database_url and not any(loaded.data_dir.expanduser().glob("*.db")):
            raise Invalid(f"{loaded.data_dir} holds no database. Give the server's --data-dir.")
        with app.opened(loaded) as (services, admin):
            path = services.db.commit(sign_ins.create_link, admin.user_id)
    typer.echo(f"This link signs the admin in. It works once, within an hour.\nhttp://127.0.0.1:{port}{path}")
