"""`client.evaluators`."""

from scorewright.api.evaluators.routes import routes

__all__ = ["routes"]
