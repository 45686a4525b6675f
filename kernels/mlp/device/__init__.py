"""The Triton source of the MLP's kernels."""
