"""Datasets, their versioned examples, and the experiments that were run on them."""
