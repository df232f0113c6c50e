"""Calls to LLMs and embedding models: adapters, retries, responses and the result cache."""
