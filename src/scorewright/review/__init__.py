"""Queues of runs for people to label."""
