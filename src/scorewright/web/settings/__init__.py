"""The pages of settings."""

from fastapi import APIRouter

from scorewright.web.settings import account, connections, index, people, prices, retention, spend

routes = APIRouter()
for _part in (index, people, connections, prices, spend, retention, account):
    routes.include_router(_part.routes)
