"""Connections and tables, which pools and the cache of LLM results share."""
