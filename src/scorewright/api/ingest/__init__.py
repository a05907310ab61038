"""Taking runs in, from the `langsmith` SDKs and from OpenTelemetry."""

from scorewright.api.ingest.routes import routes

__all__ = ["routes"]
