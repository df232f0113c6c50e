"""Threads, locks and forks."""
