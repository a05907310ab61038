"""Transactions, column types, and what differs between SQLite and PostgreSQL."""

from scorewright.db.database import Database, Retry, dialect_of, is_refusal, wake
from scorewright.db.dialect import Dialect

__all__ = ["Database", "Dialect", "Retry", "dialect_of", "is_refusal", "wake"]
