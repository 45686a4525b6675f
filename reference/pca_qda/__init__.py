"""QDA on the leading principal components of the pixels' square roots.

`params` holds what every implementation shares, `plain` is the definition, and `tuned` is the
default: the same bits, fast.
"""
