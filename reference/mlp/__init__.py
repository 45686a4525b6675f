"""A one-hidden-layer ReLU network, trained by minibatch SGD on squared error.

`params` holds what every implementation shares, `plain` is the definition, and `tuned` is the
default: the same bits, fast.
"""
