"""Selected examples as text and as prompt templates."""
