"""The pages of audits."""

from fastapi import APIRouter

routes = APIRouter()
