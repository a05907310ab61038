"""Evaluators: saved, versioned definitions that belong to a workspace."""
