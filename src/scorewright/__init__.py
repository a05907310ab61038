"""A self-hosted server that scores the traces of LLM applications."""
