"""QDA on a GPU.

`ordered` has the reference's bits, `fast` is the one-launch variant, and `pytorch` is the
baseline for both: QDA and PCA-QDA in plain PyTorch.
"""
