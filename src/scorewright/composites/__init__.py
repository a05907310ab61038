"""Composites: weighted averages and sums of a run's scores, kept as feedback of their own."""
