"""Ordered-FP32 learners on the CPU: a plain definition of each, and a tuned default."""
