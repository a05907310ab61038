"""Readiness and metrics."""

from scorewright.api.wire import router

routes = router("Operations")
