"""Triton kernels, and the audit of their compiled code."""
