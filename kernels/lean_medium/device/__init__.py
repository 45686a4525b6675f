"""The Triton source of `lean-medium`."""
