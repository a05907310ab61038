"""Projects, runs, threads and feedback, and the run document that evaluators read."""
