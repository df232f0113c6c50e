"""The LCEL chains: induce operations, judge duplicates, parse questions."""
