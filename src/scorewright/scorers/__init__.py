"""Scorers turn a subject into an outcome. They never see the database."""
