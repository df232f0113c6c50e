"""From the examples that a user gives to entries with steps, names and vectors."""
