"""Failing a CI job on an experiment's scores."""

from scorewright.cli.gate.command import gate

__all__ = ["gate"]
