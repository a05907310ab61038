"""What a server needs before its first request: a workspace, its admin, a key, and the right secret key."""

import sqlalchemy as sa

from scorewright.db import dialect_of
from scorewright.errors import Invalid
from scorewright.workspaces import access, store
from scorewright.workspaces.access import Caller
from scorewright.workspaces.secret_key import SecretKey
from scorewright.workspaces.tables import api_keys, installation

_ENVIRONMENT_KEY_NAME = "SCOREWRIGHT_API_KEY"


def install(conn: sa.Connection, secret_key: SecretKey) -> Caller:
    """Return the first workspace's admin, making both if the store is new."""
    dialect_of(conn).lock(conn, "install")
    known: dict[str, str] = {row.name: row.value for row in conn.execute(installation.select())}
    if not known:
        admin = access.add_member(conn, store.create(conn, "Default").id, "Admin", "admin")
        known = {"workspace_id": admin.workspace_id, "admin_id": admin.user_id, "secret_key": secret_key.fingerprint}
        conn.execute(installation.insert(), [{"name": name, "value": value} for name, value in known.items()])
    if known["secret_key"] != secret_key.fingerprint:
        raise Invalid(
            "The secret key is not the one that this database was made with. "
            "Set SCOREWRIGHT_SECRET_KEY to that one, or restore secret.key in the data folder."
        )
    return Caller(known["workspace_id"], known["admin_id"], "admin")


def ensure_admin_key(conn: sa.Connection, admin: Caller, configured: str | None) -> str | None:
    """Make sure that the admin has a key, and return it if one had to be made up."""
    dialect_of(conn).lock(conn, "install")
    if configured is None:
        has_keys = conn.scalar(sa.select(sa.exists().select_from(api_keys)))
        return None if has_keys else access.create_key(conn, admin, "First start")
    # Changing the variable revokes the key that it held before.
    is_configured = api_keys.c.hash == access.hash_key(configured)
    conn.execute(
        api_keys.delete().where(
            api_keys.c.user_id == admin.user_id, api_keys.c.name == _ENVIRONMENT_KEY_NAME, ~is_configured
        )
    )
    if not conn.scalar(sa.select(sa.exists().where(is_configured))):
        access.create_key(conn, admin, _ENVIRONMENT_KEY_NAME, key=configured)
    return None
