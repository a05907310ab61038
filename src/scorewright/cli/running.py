"""Commands that keep running: the server and the worker."""

import logging
import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from scorewright.errors import Invalid, ScorewrightError

DataDir = Annotated[
    Path | None, typer.Option(help="Where SQLite and the secret key live.", show_default="~/.scorewright")
]

# The SDKs reuse connections, and fail a request if the server closes one just then.
_KEEP_ALIVE_SECONDS = 120


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on. 0.0.0.0 lets other machines in.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 1984,
    data_dir: DataDir = None,
) -> None:
    """Run the API, the pages and the engine."""
    import uvicorn

    from scorewright import app, settings
    from scorewright.workspaces import first_start, sign_ins

    # The port comes first. If it is taken, no key has been made that would then never be shown.
    with (
        reporting_errors(),
        _listen(host, port) as listener,
        app.opened(settings.load(data_dir=data_dir)) as (services, admin),
    ):
        configured = services.settings.api_key and services.settings.api_key.get_secret_value()
        new_key = services.db.commit(first_start.ensure_admin_key, admin, configured or None)
        link = services.db.commit(sign_ins.create_first_link, admin.user_id)
        typer.echo(_welcome(host, listener.getsockname()[1], new_key, link, is_configured=bool(configured)))
        config = uvicorn.Config(
            app.create(services),
            log_config=None,
            access_log=False,
            ws="none",
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=10,
        )
        app.tune_interpreter()
        uvicorn.Server(config).run([listener])


def worker(data_dir: DataDir = None) -> None:
    """Run the engine alone, on the same store as a server."""
    import asyncio

    from scorewright import app, settings

    async def work() -> None:
        stopped = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopped.set)
        asyncio.get_running_loop().add_signal_handler(signal.SIGINT, stopped.set)
        async with app.scoring(services):
            typer.echo("The Scorewright worker is running.")
            await stopped.wait()

    with reporting_errors(), app.opened(settings.load(data_dir=data_dir)) as (services, _):
        app.tune_interpreter()
        asyncio.run(work())


@contextmanager
def reporting_errors() -> Iterator[None]:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    try:
        yield
    except ScorewrightError as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(1) from None


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        raise Invalid(f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --host or --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _welcome(host: str, port: int, new_key: str | None, link: str | None, *, is_configured: bool) -> str:
    name = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
    url = f"http://{name}:{port}"
    if new_key:
        key, note = new_key, "The key is shown only this once. The server keeps just its hash."
    elif is_configured:
        key, note = '"$SCOREWRIGHT_API_KEY"', ""
    else:
        key, note = "<your key>", "If the key is lost, start with SCOREWRIGHT_API_KEY set to a new one."
    way_in = f"Sign in with this link, which works once, within an hour:\n\n  {url}{link}\n\n" if link else ""
    return (
        f"Scorewright is at {url}. {way_in}To send it traces:\n\n"
        f"  export LANGSMITH_ENDPOINT={url}\n"
        f"  export LANGCHAIN_BASE_URL={url}\n"
        f"  export LANGSMITH_API_KEY={key}\n"
        f"  export LANGSMITH_TRACING=true\n\n{note}"
    )
