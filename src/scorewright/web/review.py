"""The pages of review."""

from fastapi import APIRouter

routes = APIRouter()
