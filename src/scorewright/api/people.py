"""Workspaces, their members and the audit log."""

from scorewright.api.wire import router

routes = router("People")
