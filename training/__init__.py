"""Training the heads of the tuned evaluators. See docs/tuned-evaluators.md."""
