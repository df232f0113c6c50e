"""The model that is fitted on a pool, and predicts a solution's fragments from its question."""
