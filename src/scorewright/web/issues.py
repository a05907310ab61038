"""The pages of issues."""

from fastapi import APIRouter

routes = APIRouter()
