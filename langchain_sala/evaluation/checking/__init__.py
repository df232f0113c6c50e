"""Find the wrong examples in a pool, with no LLM call."""
