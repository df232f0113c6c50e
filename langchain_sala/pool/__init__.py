"""All mutable state: building a pool, its table of examples, and its store."""
