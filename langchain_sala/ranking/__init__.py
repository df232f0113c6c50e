"""Score the examples of a pool against a prediction, and explain the result."""
