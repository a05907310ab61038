"""The command that lets someone into the pages."""

from typing import Annotated

import typer

from scorewright.cli.options import DataDir


def login_link(
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port that the server listens on.")] = 1984,
    data_dir: DataDir = None,
    login: Annotated[str | None, typer.Option(help="Someone else's name or email, as they sign in with it.")] = None,
) -> None:
    """Print a one-time sign-in link, by default the admin's."""
    from scorewright import app, settings
    from scorewright.cli.store import folder
    from scorewright.workspaces import access, passwords, sign_ins

    loaded = settings.load(data_dir=data_dir)
    # Opening would make a new store, whose link no running server knows.
    if not loaded.database_url:
        folder.database(loaded)
    with app.opened(loaded) as (services, admin):
        user_id = services.db.query(passwords.user_with, login) if login else admin.user_id
        name, path = services.db.query(access.name_of, user_id), services.db.commit(sign_ins.create_link, user_id)
    origin = (loaded.public_url or f"http://127.0.0.1:{port}").rstrip("/")
    typer.echo(f"This link signs in {name!r}. It works once, within an hour.\n{origin}{path}")
