"""Explanations as terminal text, HTML and plots. Import the one module that you need."""
