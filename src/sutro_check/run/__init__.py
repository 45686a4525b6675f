"""Runs an entry's code: each run in a fresh process, under limits."""
