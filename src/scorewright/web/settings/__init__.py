"""The pages of settings."""

from fastapi import APIRouter

from scorewright.web.settings import account, connections, index, prices, retention, spend

routes = APIRouter()
for _part in (index, connections, prices, spend, retention, account):
    routes.include_router(_part.routes)
