"""Helpers for arrays, vectors, tokens and archives."""
