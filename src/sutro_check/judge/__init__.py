"""Turns runs into a verdict: the pytest plugin, the comparisons of the rules, and the result."""
