"""Rules, which attach an evaluator to a project, and their jobs."""
