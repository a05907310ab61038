"""`client.evaluators`."""
