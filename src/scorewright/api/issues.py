"""A project's recurring problems."""

from scorewright.api.wire import router

routes = router("Issues")
