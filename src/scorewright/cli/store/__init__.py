"""Commands that work on the store itself, with no server."""
