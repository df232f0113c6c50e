"""Predict a question's solution: with the fitted model, an LLM, a draft or a function."""
