"""The catalogue of operations, and the two methods' presets."""
