"""The conformance suite for the MNIST energy challenge."""
