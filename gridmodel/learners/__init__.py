"""Learners as grid programs."""
