"""Quadratic discriminant analysis: one Gaussian for each class, on any number of features.

`plain` is the definition. `tuned` is the default: the same steps and bits, with the long
loops compiled. `fast` is the variant that the `fast-qda` entry runs on a GPU.
"""
