"""The Triton source of the QDA kernels."""
