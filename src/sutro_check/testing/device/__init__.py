"""Triton code that the tests share."""
