"""The command that lets someone into the pages."""

from typing import Annotated

import typer

from scorewright.cli.running import DataDir, reporting_errors
from scorewright.errors import Invalid


def login_link(
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port that the server listens on.")] = 1984,
    data_dir: DataDir = None,
    login: Annotated[str | None, typer.Option(help="Someone else's name or email, as they sign in with it.")] = None,
) -> None:
    """Print a one-time sign-in link for the admin, or for someone who forgot their password."""
    from scorewright import app, settings
    from scorewright.workspaces import access, passwords, sign_ins

    with reporting_errors():
        loaded = settings.load(data_dir=data_dir)
        # Opening would make a new store, whose link no running server knows.
        if not loaded.database_url and not any(loaded.data_dir.expanduser().glob("*.db")):
            raise Invalid(f"{loaded.data_dir} holds no database. Give the server's --data-dir.")
        with app.opened(loaded) as (services, admin):
            user_id = services.db.query(passwords.user_with, login) if login else admin.user_id
            name, path = services.db.query(access.name_of, user_id), services.db.commit(sign_ins.create_link, user_id)
    origin = (loaded.public_url or f"http://127.0.0.1:{port}").rstrip("/")
    typer.echo(f"This link signs in {name!r}. It works once, within an hour.\n{origin}{path}")
