"""How far an evaluator can be trusted: audits of a saved version, and the alignment of a draft."""

from fastapi import APIRouter

from scorewright.api.audits import alignment, rates

routes = APIRouter()
for _part in (rates, alignment):
    routes.include_router(_part.routes)
