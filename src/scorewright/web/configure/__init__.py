"""The pages on which evaluators and composites are made, edited and attached."""

from fastapi import APIRouter

from scorewright.web.configure import composite, evaluator, gallery, sample

routes = APIRouter()
for _part in (gallery, evaluator, sample, composite):
    routes.include_router(_part.routes)
