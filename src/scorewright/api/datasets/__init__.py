"""Datasets, examples and experiments' results."""

from fastapi import APIRouter

from scorewright.api.datasets import catalogue, example_reads, example_writes, results, transfer, versions

routes = APIRouter()
# Fixed paths such as /datasets/upload come before /datasets/{id}.
for _part in (transfer, results, versions, catalogue, example_writes, example_reads):
    routes.include_router(_part.routes)
