"""How far a judge can be trusted."""

from scorewright.api.wire import router

routes = router("Audits")
