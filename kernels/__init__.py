"""Triton kernels, and the tools that check them with no card."""
