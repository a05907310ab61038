"""Runs in JSON Lines files: importing them, and testing an evaluator on them or on the server's."""
