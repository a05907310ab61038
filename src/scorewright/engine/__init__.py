"""The engine: it matches changes against rules, and runs the jobs that result."""

from scorewright.engine.loop import Engine

__all__ = ["Engine"]
