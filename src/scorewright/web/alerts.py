"""The pages of alerts."""

from fastapi import APIRouter

routes = APIRouter()
