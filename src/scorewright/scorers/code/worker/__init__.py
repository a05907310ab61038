"""What runs inside a worker process. It uses only the standard library, so that a worker starts quickly."""
