"""Evaluators and their rules as files: YAML, with code beside it."""
