"""The pages of settings."""

from fastapi import APIRouter

from scorewright.web.settings import account, index

routes = APIRouter()
routes.include_router(index.routes)
routes.include_router(account.routes)
