"""Alerts and their notices."""

from scorewright.api.wire import router

routes = router("Alerts")
