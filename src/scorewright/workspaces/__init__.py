"""Workspaces, their members and keys, and what they configure."""
