"""Annotation queues."""

from scorewright.api.wire import router

routes = router("Review")
